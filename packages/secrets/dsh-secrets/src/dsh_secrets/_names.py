"""The one list of words that make a name look secret."""

import re

# Anywhere in a name, since names are often run together: APIKEY, NPMTOKEN, PGPASSWORD.
_ANYWHERE = r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE|CODE)|CREDENTIAL|AUTHORIZATION"
# Too short for that: PATH, PASSENGER_ENV and SSH_AUTH_SOCK are no secrets.
_AT_A_WORDS_END = r"(PASS|PWD|(?<![A-Z])PAT)(?![A-Z])|(?<![A-Z])(AUTH|CREDS?|PW)$"
_COUNTED = "COMPLETION|CONTEXT|INPUT|NEW|OUTPUT|PROMPT|REASONING|RESPONSE|THINKING|TOTAL"
# Only as whole words: COMMONKEY is not about a monkey.
_ORDINARY = (
    r"KEY(BOARD|CLOAK|MAP|RING|TIMEOUT|WORDS?)|HOTKEYS?|MONKEY|TURKEY|SORT[_-]KEY"
    rf"|TIKTOKEN|TOKENI[SZ](ERS?|ATION)|MAX[_-](({_COUNTED})[_-])?TOKENS"
    r"|ASKPASS|BYPASS|COMPASS|PASS[_-](ENV|THROUGH)"
    r"|APPLICATION_CREDENTIALS$|CREDENTIALS?[_-](DIRECTORY|FILE|HELPER|STORE)"
)
# LED_PIN is no secret, but KEYRING_PIN is. Two searches, since one lookahead would be quadratic.
_KEY_STORE = r"(?i)(?<![A-Z])KEY(CLOAK|RING)(?![A-Z])"
_AFTER_A_KEY_STORE = r"(?i)[_-](CREDS?|PINS?|PW)(?![A-Z])"


def looks_secret(name: str) -> bool:
    """For the name of a variable, a setting, an option, a header or a query parameter."""
    store = re.search(_KEY_STORE, name)
    if store and re.search(_AFTER_A_KEY_STORE, name[store.end() :]):
        return True
    rest = re.sub(f"(?i)(?<![A-Z])({_ORDINARY})(?![A-Z])", "_", name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", rest)
    return bool(re.search(_ANYWHERE, rest.upper()) or re.search(_AT_A_WORDS_END, words.upper()))
