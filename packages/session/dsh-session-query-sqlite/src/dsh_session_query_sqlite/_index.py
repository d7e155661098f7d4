"""The index's rows.

A passage's rowid is its log's key, its event and its kind, in bits. So a search filters and groups
its matches without reading their rows, and a log's rows are one range.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection
from time import time_ns
from typing import NamedTuple

from dsh_session import LogSummary
from dsh_session_query import Hit, Kind
from dsh_session_query_sqlite._database import IndexLostError
from dsh_session_query_sqlite._passages import Passage
from dsh_session_query_sqlite._text import CLOSE, OPEN, indexed, snippet

_KINDS: tuple[Kind, ...] = ("prompt", "answer", "call", "result", "context")
_KEY_SHIFT, _SEQ_SHIFT, _KIND_MASK = 32, 3, 7

# Lower is better. What people and the model said counts for more than what a tool printed. The
# plus signs keep SQLite from running the search once for each key, and the inner LIMIT from moving
# bm25 into an aggregate, where it cannot run.
_SCORED = f"""
    WITH scored AS (
        SELECT rowid AS id,
            bm25(passages) * CASE rowid & {_KIND_MASK} WHEN 0 THEN 2 WHEN 1 THEN 1.5 ELSE 1 END
            AS score
        FROM passages WHERE passages MATCH :match
            AND +rowid >> {_KEY_SHIFT} IN (SELECT value FROM json_each(:keys))
            AND :kinds >> (+rowid & {_KIND_MASK}) & 1
        LIMIT -1
    )
"""
_BEST = f"{_SCORED} SELECT id, score FROM scored ORDER BY 2, 1 DESC LIMIT :limit"
_BEST_OF_EACH = (
    f"{_SCORED} SELECT id, min(score) FROM scored GROUP BY id >> {_KEY_SHIFT}"
    " ORDER BY 2, 1 DESC LIMIT :limit"
)
_MARKED = (
    f"SELECT rowid, highlight(passages, 0, '{OPEN}', '{CLOSE}'), time FROM passages"
    " WHERE passages MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"
)
# The words of a deleted row stay in the index's segments until those are merged.
_MERGE = "INSERT INTO passages (passages) VALUES ('optimize')"


class Question(NamedTuple):
    match: str
    kinds: Collection[Kind]
    limit: int
    one_per_session: bool
    width: int


class Reading(NamedTuple):
    session_id: str
    stamp: str
    read_ns: int
    passages: Sequence[Passage]


def stamps(sql: Connection) -> dict[str, str]:
    """What each log looked like from outside when it was last read."""
    return dict(sql.execute("SELECT id, stamp FROM logs"))


def add(sql: Connection, readings: Iterable[Reading]) -> None:
    """Only new passages are written, unless the earlier ones have changed, as by a repair."""
    has_removed = False
    for session_id, stamp, read_ns, found in readings:
        query = "SELECT key, read_ns, count, digest FROM logs WHERE id = ?"
        key, last_ns, count, digest = sql.execute(query, (session_id,)).fetchone() or (
            None,
            0,
            0,
            0,
        )
        if read_ns < last_ns <= time_ns():  # Another dsh has read it since.
            continue
        if key is not None and _digest(found[:count]) != digest:
            _delete_passages(sql, key)
            count, has_removed = 0, True
        row = (key, session_id, stamp, read_ns, len(found), _digest(found))
        key = sql.execute("REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        sql.executemany(
            "INSERT INTO passages (rowid, text, time) VALUES (?, ?, ?)",
            ((_rowid(key, each), indexed(each.text), str(each.time)) for each in found[count:]),
        )
    if has_removed:
        sql.execute(_MERGE)


def remove(sql: Connection, session_ids: Collection[str]) -> None:
    keys = [key for key, id_ in sql.execute("SELECT key, id FROM logs") if id_ in session_ids]
    for key in keys:
        _delete_passages(sql, key)
        sql.execute("DELETE FROM logs WHERE key = ?", (key,))
    if keys:
        sql.execute(_MERGE)


def _delete_passages(sql: Connection, key: int) -> None:
    span = (key << _KEY_SHIFT, (key + 1) << _KEY_SHIFT)
    sql.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", span)


def find(sql: Connection, question: Question, logs: Mapping[str, LogSummary]) -> list[Hit]:
    by_key = {key: logs[id_] for key, id_ in sql.execute("SELECT key, id FROM logs") if id_ in logs}
    if len(by_key) < len(logs):
        raise IndexLostError(
            "SEARCH_FAILED", "Another dsh is rebuilding the search index. Try again."
        )
    arguments = {
        "match": question.match,
        "keys": json.dumps(list(by_key)),
        "kinds": sum(1 << number for number, kind in enumerate(_KINDS) if kind in question.kinds),
        "limit": min(question.limit, 2**31),
    }
    ranking = _BEST_OF_EACH if question.one_per_session else _BEST
    best = [rowid for rowid, _ in sql.execute(ranking, arguments)]
    hits = {}
    for rowid, marked, time in sql.execute(_MARKED, (question.match, json.dumps(best))):
        key, place = divmod(rowid, 1 << _KEY_SHIFT)
        header, title = by_key[key].header, by_key[key].title
        text, kind = snippet(str(marked), question.width), _KINDS[place & _KIND_MASK]
        hits[rowid] = Hit(header.id, place >> _SEQ_SHIFT, text, kind, int(time), title, header.cwd)
    return [hits[rowid] for rowid in best]


def _rowid(key: int, passage: Passage) -> int:
    return key << _KEY_SHIFT | passage.seq << _SEQ_SHIFT | _KINDS.index(passage.kind)


def _digest(found: Iterable[Passage]) -> bytes:
    digest = hashlib.sha256()
    for seq, time, kind, text in found:
        digest.update(f"{seq} {time} {kind} {len(text)} {text}".encode(errors="surrogatepass"))
    return digest.digest()
