"""The names under which some tests were first released. A subclass may still use them.

pytest does not collect a former name. If a subclass overrides one, or sets it to `None`, that
takes the place of the renamed test.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from typing_extensions import override

if TYPE_CHECKING:
    from dsh_fs import FileSystem
    from dsh_kernel import Scope
    from dsh_session import SessionPersistence
    from dsh_shell import Shell
    from dsh_terminal import TerminalSession
    from dsh_testing.suites._arena import Arena

_Test = TypeVar("_Test")


class _FormerName:
    """Gives the suite's own test, also to an override that calls `super()`."""

    def __init__(self, current: str) -> None:
        self.current = current

    @classmethod
    def of(cls, current: str) -> Callable[[_Test], _Test]:
        def in_place_of(_signature: _Test) -> _Test:
            return cast("_Test", cls(current))

        return in_place_of

    def __get__(self, instance: object, owner: type) -> Any:
        for base in reversed(owner.__mro__):
            if self.current in vars(base):
                return vars(base)[self.current].__get__(instance, owner)
        raise AttributeError(self.current)


class _Renaming(ABCMeta):
    """A metaclass, since a class decorator may override a test after the class is made."""

    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cls._follow_former_names()

    @override
    def __setattr__(cls, name: str, value: object) -> None:
        super().__setattr__(name, value)
        cls._follow_former_names()

    def _follow_former_names(cls) -> None:
        bodies = [vars(base) for base in cls.__mro__]
        renamed = {
            former: member.current
            for body in bodies
            for former, member in body.items()
            if isinstance(member, _FormerName)
        }
        for former, current in renamed.items():
            nearest = next(body for body in bodies if former in body or current in body)
            if callable(test := nearest.get(current)):
                # pytest's -k also matches the names of a test's attributes.
                setattr(test, former, True)
            elif current not in nearest and not isinstance(nearest[former], _FormerName):
                super().__setattr__(current, None)


class FormerFileSystemNames(metaclass=_Renaming):
    @_FormerName.of("test_line_endings_survive_an_edit")
    async def test_f1_line_endings_survive_an_edit(self, world: Scope, fs: FileSystem) -> None: ...

    @_FormerName.of("test_other_encodings_survive_an_edit")
    async def test_f2_other_encodings_survive_an_edit(
        self, world: Scope, fs: FileSystem, comment: str
    ) -> None: ...

    @_FormerName.of("test_links_survive_an_edit")
    async def test_f4_links_survive_an_edit(self, world: Scope, fs: FileSystem) -> None: ...

    @_FormerName.of("test_the_mode_survives_an_edit")
    async def test_f5_the_mode_survives_an_edit(self, world: Scope, fs: FileSystem) -> None: ...

    @_FormerName.of("test_a_near_match_is_no_match")
    async def test_f7_a_near_match_is_no_match(self, world: Scope, fs: FileSystem) -> None: ...


class FormerLspNames(metaclass=_Renaming):
    @_FormerName.of("test_diagnostics_follow_the_file")
    async def test_l1_diagnostics_follow_the_file(self, world: Scope) -> None: ...

    @_FormerName.of("test_diagnostics_follow_other_files")
    async def test_l1_diagnostics_follow_other_files(self, world: Scope) -> None: ...


class FormerPortableSandboxNames(metaclass=_Renaming):
    @_FormerName.of("test_the_temp_directory_is_the_same_everywhere")
    async def test_x6_the_temp_directory_is_the_same_everywhere(self, arena: Arena) -> None: ...

    @_FormerName.of("test_files_move_between_directories")
    async def test_x7_files_move_between_directories(self, arena: Arena) -> None: ...

    @_FormerName.of("test_guarding_missing_paths_leaves_no_litter")
    async def test_x3_guarding_missing_paths_leaves_no_litter(self, arena: Arena) -> None: ...

    @_FormerName.of("test_protected_paths_cannot_be_changed")
    async def test_x5_protected_paths_cannot_be_changed(self, arena: Arena, way: str) -> None: ...


class FormerSessionPersistenceNames(metaclass=_Renaming):
    @_FormerName.of("test_a_session_has_one_writer_and_any_readers")
    async def test_s3_one_writer_and_any_readers(self, store: SessionPersistence) -> None: ...


class FormerShellNames(metaclass=_Renaming):
    @_FormerName.of("test_nothing_can_wait_for_a_person")
    async def test_b2_nothing_can_wait_for_a_person(self, shell: Shell) -> None: ...

    @_FormerName.of("test_long_output_is_cut_and_spilled")
    async def test_b3_long_output_is_cut_and_spilled(self, shell: Shell) -> None: ...

    @_FormerName.of("test_a_timeout_ends_the_tree_and_keeps_the_output")
    async def test_b4_a_timeout_ends_the_tree_and_keeps_the_output(self, shell: Shell) -> None: ...


class FormerTerminalsNames(metaclass=_Renaming):
    @_FormerName.of("test_no_text_wedges_the_shell")
    async def test_t1_no_text_wedges_the_shell(
        self, session: TerminalSession, text: str
    ) -> None: ...

    @_FormerName.of("test_the_shells_death_is_reported")
    async def test_t1_the_shells_death_is_reported(
        self, session: TerminalSession, text: str, code: int
    ) -> None: ...


class FormerWorldNames(metaclass=_Renaming):
    @_FormerName.of("test_the_temp_directory_is_shared")
    async def test_x6_the_temp_directory_is_shared(self, fs: FileSystem, arena: Arena) -> None: ...
