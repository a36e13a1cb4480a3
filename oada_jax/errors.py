"""What entry points show as a message rather than a traceback."""


class OadaError(Exception):
    """Something the user can put right: a file, a setting or a workdir. The text says how."""


class OadaWarning(UserWarning):
    """Something was left out, as when a file's own rules or the output format require it."""
