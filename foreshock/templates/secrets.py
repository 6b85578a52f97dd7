"""Takes passwords and tokens out of text, before anything stores it."""

import polars as pl

SECRET = "<secret>"
"""What stands for one."""

# All in ASCII, since classes and word boundaries for all of Unicode make these many times slower.
_WORD, _START = "0-9A-Za-z_", r"(?-u:\b)"
_PASSWORD = "(?i-u:pass(?:word|wd|phrase|code)|pwd|[_.-]pass)"
_NAME = f"(?:{_PASSWORD}|(?i-u:secret|token|credentials?|(?:api|access|account|auth|private|secret)[_ -]?key))"
_IN_QUERY = rf"[?&;](?i-u:key|sig|[{_WORD}-]*(?:signature|session_?id))"
_QUOTED = r"""\\"(?:[^"\\]|\\[^"])*(?:\\")?|"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?"""
_KINDS = rf"{_START}(?:eyJ[{_WORD}.-]+\.|A[KS]IA|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|sk-|AIza)"
_SECRETS = {
    # Each keeps its first group, and its second if it has one.
    "a private key": r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\z)",
    "a header": r"""((?i-u:authorization[\\"']*[=:][ \\"']*(?:basic|bearer|digest|negotiate|token)) +)[^\s"'\\]+""",
    "a bearer token": rf"((?i-u:bearer|authorization:) +)(?:[{_WORD}.~+/-]*[0-9]|[{_WORD}.~+/-]{{16}})[{_WORD}.~+/=-]*",
    "cookies": r"""((?i-u:cookie)["']?: *["']?)[^\s=]+=[^\n"']*""",
    "a login in an address": r"(://[^\s/:@]*:)[^\s/]+(@)",
    "a query's value": rf"""((?:[?&][{_WORD}.-]*{_NAME}|{_IN_QUERY})=)[^\s&"']+""",
    "a quoted value": rf"""({_NAME}\\?["']? *(?:=>?|:) *[bu]?)(?:{_QUOTED})""",
    "a value": rf"""({_NAME}(?:=| = |\\?["'] *: *))(?:{SECRET}|\S*[^\s,;)}}"'])""",
    "an argument": rf"(--[{_WORD}-]*{_NAME} +)(?:{_QUOTED}|[^\s-]\S*)",
    "a password in SQL": r"((?i-u:identified by|with password) +)'[^'\n]*'?",
    # After a colon, plain words are more often the rest of a sentence, as in "bad token: not found".
    "no word after a colon": rf"({_NAME}: *)(?:{SECRET}|\S*(?:[0-9]|[a-z][A-Z]|[!#-&*+/=@^~]|[A-Za-z]{{16}})\S*)",
    "a lone word after a colon": rf"(?m)({_PASSWORD}: *)[^\s,;)]+([,;)]| +[{_WORD}.-]+[=:]|$)",
    "a token that shows its kind": rf"(){_KINDS}[{_WORD}-]{{16,}}",
}
_ANY_SECRET = "|".join(f"(?:{pattern})" for pattern in _SECRETS.values())
_HINTS = (
    *("pass", "pwd", "secret", "token", "credential", "key", "sig=", "signature=", "sessionid=", "session_id="),
    *("authorization", "bearer ", "cookie", "identified by", "@", "eyj", "akia", "asia", "aiza", "sk-", "k_live_"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox"),
)
"""A text with a secret has one of these."""


def hide_secrets(texts: pl.Series) -> pl.Series:
    """Few texts could have any, so two quick passes spare the rest all the others."""
    rows = texts.str.contains_any(list(_HINTS), ascii_case_insensitive=True).arg_true()
    if rows.is_empty() or (rows := rows.filter(texts.gather(rows).str.contains(_ANY_SECRET))).is_empty():
        return texts
    hidden = pl.first()
    for pattern in _SECRETS.values():
        hidden = hidden.str.replace_all(pattern, f"${{1}}{SECRET}${{2}}")
    return texts.clone().scatter(rows, texts.gather(rows).to_frame().select(hidden).to_series())
