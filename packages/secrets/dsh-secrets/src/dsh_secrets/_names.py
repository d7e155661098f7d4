"""The one list of words that make a name look secret."""

import re

# Anywhere in a name, since names are often run together: APIKEY, NPMTOKEN, PGPASSWORD.
_ANYWHERE = r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE|CODE)|CREDENTIAL|AUTHORIZATION"
# Too short for that: PATH, PASSENGER_ENV and SSH_AUTH_SOCK are no secrets.
_AT_A_WORDS_END = r"(PASS|PWD|(?<![A-Z])PAT)(?![A-Z])|(?<![A-Z])(AUTH|CREDS?|PW)$"
_COUNTED = "COMPLETION|CONTEXT|INPUT|NEW|OUTPUT|PROMPT|REASONING|RESPONSE|THINKING|TOTAL"
# Only as whole words: COMMONKEY is not about a monkey.
_ORDINARY = (
    r"KEY(BOARD|MAP|TIMEOUT|WORDS?)|HOTKEYS?|MONKEY|TURKEY|SORT[_-]KEY"
    # These two keep secrets, so their other variables are ordinary only by what follows.
    r"|KEY(CLOAK|RING)(?!.*[_-](CREDS?|PINS?|PW)(?![A-Z]))"
    r"|TIKTOKEN|TOKENI[SZ](ERS?|ATION)"
    rf"|MAX[_-](({_COUNTED})[_-])?TOKENS"
    r"|ASKPASS|BYPASS|COMPASS|PASS[_-](ENV|THROUGH)"
    r"|APPLICATION_CREDENTIALS$|CREDENTIALS?[_-](DIRECTORY|FILE|HELPER|STORE)"
)


def looks_secret(name: str) -> bool:
    """For the name of a variable, a setting, an option, a header or a query parameter."""
    rest = re.sub(f"(?i)(?<![A-Z])({_ORDINARY})(?![A-Z])", "_", name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", rest)
    return bool(re.search(_ANYWHERE, rest.upper()) or re.search(_AT_A_WORDS_END, words.upper()))
