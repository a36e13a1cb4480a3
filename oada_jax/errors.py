"""The one exception that entry points show as a message rather than a traceback."""


class OadaError(Exception):
    """Something the user can put right: a file, a setting or a workdir. The text says how."""
