"""In-context learning (section 5.4, Appendix E): the shots go in a prompt, not into weights."""
