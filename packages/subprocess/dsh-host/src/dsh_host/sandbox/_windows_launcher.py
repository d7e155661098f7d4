"""Runs one command under a write-restricted token. It is given to `python -c`, never imported."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import byref
from ctypes.wintypes import DWORD, HANDLE, LPVOID, LPWSTR, WORD
from typing import Any

assert sys.platform == "win32"

advapi = ctypes.WinDLL("advapi32", use_last_error=True)
kernel = ctypes.WinDLL("kernel32", use_last_error=True)
kernel.GetCurrentProcess.restype = kernel.GetStdHandle.restype = HANDLE

SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, INHERIT_TO_FILES_AND_FOLDERS = 1, 4, 3
GRANT_ACCESS, GENERIC_ALL, TOKEN_ALL_ACCESS = 1, 0x10000000, 0xF01FF
TOKEN_DEFAULT_DACL, TOKEN_LOGON_SID = 6, 28
DISABLE_MAX_PRIVILEGE, LUA_TOKEN, WRITE_RESTRICTED = 1, 4, 8
STARTF_USESTDHANDLES, INFINITE, EVERYONE = 0x100, 0xFFFFFFFF, "S-1-1-0"


class ExplicitAccess(ctypes.Structure):
    _fields_ = (
        *(("mask", DWORD), ("mode", DWORD), ("inheritance", DWORD)),
        *(("multiple", LPVOID), ("operation", DWORD), ("form", DWORD), ("kind", DWORD)),
        ("sid", LPVOID),
    )


class SidAndAttributes(ctypes.Structure):
    _fields_ = (("sid", LPVOID), ("attributes", DWORD))


class TokenGroups(ctypes.Structure):
    _fields_ = (("count", DWORD), ("first", SidAndAttributes))


class StartupInfo(ctypes.Structure):
    _fields_ = (
        *(("size", DWORD), ("reserved", LPWSTR), ("desktop", LPWSTR), ("title", LPWSTR)),
        *(("window", DWORD * 7), ("flags", DWORD), ("show", WORD), ("reserved_size", WORD)),
        *(("reserved_data", LPVOID), ("streams", HANDLE * 3)),
    )


class ProcessInformation(ctypes.Structure):
    _fields_ = (("process", HANDLE), ("thread", HANDLE), ("ids", DWORD * 2))


def succeed(function: Any, *arguments: object) -> None:
    """For calls that return true on success."""
    if not function(*arguments):
        raise OSError(f"{function.__name__}: {ctypes.FormatError(ctypes.get_last_error())}")


def no_error(function: Any, *arguments: object) -> None:
    """For calls that return an error code."""
    if code := function(*arguments):
        raise OSError(f"{function.__name__}: {ctypes.FormatError(code)}")


def parse_sid(text: str) -> LPVOID:
    sid = LPVOID()
    succeed(advapi.ConvertStringSidToSidW, text, byref(sid))
    return sid


def with_entry(acl: LPVOID, entry: ExplicitAccess) -> LPVOID:
    merged = LPVOID()
    no_error(advapi.SetEntriesInAclW, 1, byref(entry), acl, byref(merged))
    return merged


def has_entry(acl: LPVOID, wanted: ExplicitAccess) -> bool:
    count, entries = DWORD(), ctypes.POINTER(ExplicitAccess)()
    no_error(advapi.GetExplicitEntriesFromAclW, acl, byref(count), byref(entries))
    return any(
        (each.form, each.mode) == (0, wanted.mode)
        and each.mask & wanted.mask == wanted.mask
        and advapi.EqualSid(LPVOID(each.sid), LPVOID(wanted.sid))
        for each in entries[: count.value]
    )


def add_entry(path: str, sid: str, mode: int, mask: int) -> None:
    acl, descriptor = LPVOID(), LPVOID()
    target = (path, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, None, None)
    no_error(advapi.GetNamedSecurityInfoW, *target, byref(acl), None, byref(descriptor))
    inheritance = INHERIT_TO_FILES_AND_FOLDERS if os.path.isdir(path) else 0
    entry = ExplicitAccess(mask, mode, inheritance, sid=parse_sid(sid))
    # Setting an ACL walks the whole tree. A null one already allows everything.
    if acl and not has_entry(acl, entry):
        no_error(advapi.SetNamedSecurityInfoW, *target, with_entry(acl, entry), None)


def token_information(token: HANDLE, kind: int) -> ctypes.Array[ctypes.c_char]:
    buffer = ctypes.create_string_buffer(1 << 16)
    succeed(advapi.GetTokenInformation, token, kind, buffer, len(buffer), byref(DWORD()))
    return buffer


def restricted_token(names: list[str]) -> HANDLE:
    own, token = HANDLE(), HANDLE()
    process = HANDLE(kernel.GetCurrentProcess())
    succeed(advapi.OpenProcessToken, process, TOKEN_ALL_ACCESS, byref(own))
    logon = TokenGroups.from_buffer(token_information(own, TOKEN_LOGON_SID))
    # Without the last two, a process cannot open its desktop and fails to start.
    sids = [*map(parse_sid, names), parse_sid(EVERYONE), LPVOID(logon.first.sid)]
    listed = (SidAndAttributes * len(sids))(*(SidAndAttributes(sid, 0) for sid in sids))
    flags = DISABLE_MAX_PRIVILEGE | LUA_TOKEN | WRITE_RESTRICTED
    succeed(
        advapi.CreateRestrictedToken, own, flags, 0, None, 0, None, len(sids), listed, byref(token)
    )
    # The pipes that a command makes take the default ACL, and it must be able to write them.
    default = LPVOID.from_buffer(token_information(token, TOKEN_DEFAULT_DACL))
    acl = with_entry(default, ExplicitAccess(GENERIC_ALL, GRANT_ACCESS, 0, sid=sids[0]))
    succeed(advapi.SetTokenInformation, token, TOKEN_DEFAULT_DACL, byref(acl), ctypes.sizeof(acl))
    return token


def run(token: HANDLE, command_line: str) -> int:
    """The command inherits this process's job object, so it ends with the tree."""
    startup = StartupInfo(size=ctypes.sizeof(StartupInfo), flags=STARTF_USESTDHANDLES)
    for number in range(3):
        startup.streams[number] = stream = kernel.GetStdHandle(-10 - number)
        if stream:
            succeed(kernel.SetHandleInformation, HANDLE(stream), 1, 1)
    line, child, code = ctypes.create_unicode_buffer(command_line), ProcessInformation(), DWORD()
    defaults = (None, None, True, 0, None, None)
    succeed(advapi.CreateProcessAsUserW, token, None, line, *defaults, byref(startup), byref(child))
    succeed(kernel.SetConsoleCtrlHandler, None, True)  # Ctrl-C is for the command
    no_error(kernel.WaitForSingleObject, HANDLE(child.process), DWORD(INFINITE))
    succeed(kernel.GetExitCodeProcess, HANDLE(child.process), byref(code))
    return ctypes.c_int32(code.value).value


def main() -> int:
    plan = json.loads(os.environ.pop("DSH_CONFINED_PLAN"))
    try:
        for path, sid, mode, mask in plan["entries"]:
            if os.path.exists(path):
                add_entry(path, sid, mode, mask)
        token = restricted_token(plan["sids"])
        os.environ.update(plan["env"])
        return run(token, plan["command_line"])
    except OSError as error:
        print(f"windows-acl-run: {error}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main())
