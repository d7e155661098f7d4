"""One person and one agent at a time: what is typed goes in, and what happens is shown."""

import logging
import time
from argparse import Namespace
from collections import deque
from collections.abc import Container, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from prompt_toolkit.document import Document
from typing_extensions import override

from dsh_agent import AGENT_STATUS, MODEL_DELTA, Agent, AgentHandle, ModelDelta
from dsh_approval import APPROVAL_REQUEST
from dsh_chat import _formatting as formatting
from dsh_chat._completion import Completions
from dsh_chat._dialog import Dialog
from dsh_chat._prompts import Person
from dsh_chat._screen import Occupant, Screen
from dsh_chat._style import styled
from dsh_chat._view import OWN_COMMAND, View
from dsh_chat.settings import ChatConfig
from dsh_command import limits_from, one_line, set_planning
from dsh_goal import GOAL
from dsh_interactive import (
    Status,
    answered_by,
    carried_permission,
    forget_if_unused,
    is_planning,
    status_of,
    was_used,
)
from dsh_kernel import DshError, describe, task_group, well_formed
from dsh_llm import Llm, Message
from dsh_plan import PlanMode
from dsh_runtime import Harness
from dsh_session import SESSION_EVENT, Appended
from dsh_shell import COMMAND_STARTED, CommandStarted
from dsh_slash import Choice, Frontend, SlashCommands
from dsh_todo import TODOS
from dsh_transcript import TRANSCRIPT, TurnEnd, entry_of
from dsh_worktree import Worktree

_SPINNER = "◐◓◑◒"
_TICK_SECONDS = 0.15
_WORDS_OF_A_COMMAND = 3
"""A failed command with more is probably a message, so it goes back to the prompt."""


class Chat(Frontend, Occupant):
    _agent: Agent
    _view: View

    def __init__(
        self, harness: Harness, screen: Screen, options: Namespace, worktree: Worktree | None = None
    ) -> None:
        self._worktree = worktree
        self._harness, self._screen, self._options = harness, screen, options
        configs = (mount.config for mount in harness.scope.mounts)
        self._config = next(
            (c for c in configs if isinstance(c, ChatConfig)), ChatConfig.model_construct()
        )
        self._person = Person(screen, self._config)
        self._tasks: TaskGroup | None = None
        self._attachment = AsyncExitStack()
        self._status: Status | None = None
        self._typed: deque[str] = deque()
        self._command: anyio.CancelScope | None = None
        self._is_leaving = False
        self._mode_before_picking: tuple[str | None, bool | None] | None = None
        self._submitted, self._changed = anyio.Event(), anyio.Event()

    async def run(self, resume: str | None, typed_early: list[str]) -> None:
        """`typed_early` is emptied once the agent has it."""
        handle = await self._harness.start_agent(
            resume=resume,
            permission=self._options.permission,
            limits=limits_from(self._options),
            setup=answered_by(self._person),
            worktree=self._worktree,
        )
        try:
            set_planning(handle.agent, on=self._options.plan)
            self._attach(handle, is_new=resume is None)
            self._screen.occupant = self
            self._begin(typed_early)
            typed_early.clear()
            async with task_group() as self._tasks:
                self._tasks.start_soon(self._deliver)
                self._tasks.start_soon(self._keep_fresh)
                await self._screen.closed.wait()
        finally:
            await self._screen.aclose()
            self._keep_what_was_typed()
            with anyio.CancelScope(shield=True):
                await self._attachment.aclose()
            self._tell_of_the_queue(self._agent)
            if was_used(self._agent):
                self._screen.print("", styled(f"To go on: dsh --resume {self._agent.id}", "dim"))

    @property
    @override
    def agent(self) -> Agent:
        return self._agent

    @override
    async def switch(self, session_id: str | None) -> None:
        old, (permission, plan) = self._agent, self._mode()
        if (permission, plan) == self._mode_before_picking and not was_used(old):
            # Nobody chose the mode of the blank session behind the picker.
            permission, plan = self._options.permission, self._options.plan
        self._mode_before_picking = None
        handle = await self._harness.start_agent(
            resume=session_id,
            model=None if session_id else old.options.model,
            permission=permission,
            limits=old.options.limits,
            setup=answered_by(self._person),
            worktree=self._worktree,
        )
        set_planning(handle.agent, on=plan)
        try:
            with anyio.CancelScope(shield=True):
                await self._attachment.aclose()
        finally:  # The old session is gone, even if it did not end well.
            self._tell_of_the_queue(old)
            self._attach(handle, is_new=session_id is None)

    @override
    async def pick(self, title: str, choices: Sequence[Choice], current: str = "") -> str | None:
        hint = "↑↓ or type to narrow, then Enter · Esc goes back"
        return await self._screen.ask(Dialog(title, choices, hint, current))

    @override
    async def ask_secret(self, title: str) -> str | None:
        hint = "It is not shown · Enter stores it · Esc goes back"
        return await self._screen.ask(Dialog(title, (), hint, is_secret=True))

    @override
    def show(self, text: str) -> None:
        self._screen.print(styled(text))

    @override
    def show_table(self, rows: Sequence[Sequence[str]]) -> None:
        self._screen.print(*formatting.table_lines(rows))

    @override
    def show_diff(self, diff: str) -> None:
        self._screen.print(*formatting.diff_lines(diff.rstrip("\n").split("\n")))

    @override
    def quit(self) -> None:
        self._is_leaving = True
        self._screen.close()

    @override
    def submit(self, text: str) -> None:
        self._typed.append(text)
        self._submitted.set()

    @override
    def interrupt(self) -> bool:
        if self._command:
            self._command.cancel()
        elif self._agent.status == "running":
            self._agent.cancel("user")
        else:
            return False
        return True

    @override
    def on_key(self, action: str) -> None:
        agent = self._agent
        if action == "unfold":
            self._view.unfold()
        elif action == "take back" and agent.session.project(TRANSCRIPT).waiting:
            agent.cancel("user")
        elif action == "edit" and self._tasks:
            self._tasks.start_soon(self._edit_the_draft)
        elif action == "plan" and (plan := agent.scope.find(PlanMode)):
            plan.set(agent.session, on=not plan.is_on(agent.session))

    @override
    def live_lines(self, width: int) -> list[str]:
        view, running = self._view, self._agent.status == "running"
        lines = view.live_lines(width)
        if running or self._command:
            now = time.monotonic()
            doing = f"{view.activity} · {now - view.began:.0f} s" if running else "busy"
            spinner = styled(_SPINNER[int(now / _TICK_SECONDS) % len(_SPINNER)], "cyan")
            lines += ["", f"{spinner} {styled(f'{doing} · Esc interrupts', 'dim')}"]
            todos = [t for t in self._agent.session.project(TODOS) if t.status != "completed"]
            lines += formatting.todo_lines(todos[:3], width)
        if (goal := self._agent.session.project(GOAL)) and goal.state != "met":
            lines += [""] * (not running) + [styled(one_line(goal.summary, width), "cyan")]
        queued = self._agent.session.project(TRANSCRIPT).waiting
        waiting = [*(message.text for message in queued), *self._typed]
        return lines + [styled(f"  ↳ {one_line(text, width - 4)}", "cyan") for text in waiting]

    @override
    def status_line(self, width: int) -> str:
        return formatting.status_line(self._status, width) if self._status else ""

    def _mode(self) -> tuple[str | None, bool | None]:
        """What goes with the person to another session. One that is planning stays so."""
        permission = carried_permission(self._agent, self._options.permission)
        return permission, is_planning(self._agent) or None

    def _attach(self, handle: AgentHandle, *, is_new: bool) -> None:
        agent, screen, stack = handle.agent, self._screen, self._attachment
        self._agent, screen.editor.completer = agent, Completions(agent)
        self._view = View(
            agent.session, screen.print, lambda: screen.width, screen.editor.give_back
        )
        stack.enter_context(agent.events.on(SESSION_EVENT, self._on_event))
        stack.enter_context(agent.events.on(MODEL_DELTA, self._on_delta))
        stack.enter_context(agent.events.on(COMMAND_STARTED, self._on_command))
        stack.enter_context(agent.events.on(AGENT_STATUS, lambda _: self._changed.set()))
        stack.enter_context(agent.events.around(APPROVAL_REQUEST, self._person.approve))
        if is_new:
            stack.push_async_callback(forget_if_unused, self._harness, agent)
        stack.push_async_callback(handle.dispose)
        hint = "/help, /keys" if is_new else agent.id
        where = f"in {formatting.short_path(agent.session.cwd)} · {hint}"
        screen.print("", f"{styled('dsh', 'bold')} {styled(where, 'dim')}")
        self._view.replay()
        self._changed.set()

    def _begin(self, typed_early: Sequence[str]) -> None:
        self._help_to_start()
        if getattr(self._options, "picks_a_session", False):
            self._mode_before_picking = self._mode()
            self.submit("/resume")
        for text in filter(None, [getattr(self._options, "task", None), *typed_early]):
            self.submit(well_formed(text))

    async def _edit_the_draft(self) -> None:
        editor = self._screen.editor
        edited = await self._person.edit(editor.unfolded(editor.buffer.text), self._agent)
        if edited is not None:
            editor.buffer.document = Document(editor.fold(edited))

    def _help_to_start(self) -> None:
        """With a model that cannot be used, the first thing is to choose one or to log in."""
        llm, commands = self._agent.scope.get(Llm), self._agent.scope.get(SlashCommands).commands
        model = self._agent.options.model
        if not (problem := llm.problem(model.provider)):
            return
        is_default = self._harness.blueprint.model_origin == "shipped" and not was_used(self._agent)
        if not is_default:
            reason, command = f"{model.route} cannot be used yet. {problem}", "login"
        elif llm.recommended_models():
            reason, command = "You have keys for several vendors.", "model"
        else:
            reason, command = "dsh needs a model, and no vendor has a key yet.", "login"
        self._screen.print("", styled(reason, "yellow"), formatting.DEMO_HINT)
        if command in commands:
            self.submit(f"/{command}")

    def _keep_what_was_typed(self) -> None:
        """It waited behind a command, so the log does not hold it yet."""
        with suppress(DshError):  # The agent may have ended by itself.
            commands = self._agent.scope.get(SlashCommands).commands
            for text in self._typed:
                if not _names_a_command(text, commands):
                    self._agent.inject(Message.from_user(text))

    def _tell_of_the_queue(self, agent: Agent) -> None:
        if agent.session.project(TRANSCRIPT).waiting:
            self._screen.warn(f"What you queued is kept in session {agent.id}.")

    def _on_event(self, appended: Appended) -> None:
        if entry := entry_of(appended):
            own = appended.session is self._agent.session
            (self._view.on_entry if own else self._view.on_subagent_entry)(entry)
            is_long = time.monotonic() - self._view.began >= self._config.long_turn
            if own and isinstance(entry, TurnEnd) and is_long and entry.reason.kind != "aborted":
                self._person.call("The turn has ended.")
        self._changed.set()

    def _on_delta(self, streamed: ModelDelta) -> None:
        if streamed.agent is self._agent:
            self._view.on_delta(streamed.delta)
            self._screen.refresh()

    def _on_command(self, started: CommandStarted) -> None:
        if started.session is self._agent.session:
            self._view.watch(started.call_id, started.running)

    async def _deliver(self) -> None:
        """In order, so that a message typed after /new reaches the new session."""
        while True:
            await self._submitted.wait()
            self._submitted = anyio.Event()
            while self._typed and not self._is_leaving:
                text = self._typed.popleft()
                try:
                    if not await self._run_command(text):
                        running = self._agent.status == "running"
                        send = self._agent.steer if running else self._agent.followup
                        send(Message.from_user(text))
                        with suppress(DshError):  # The turn reports a log that cannot be written.
                            await self._agent.session.flush()
                except Exception as error:  # A plugin's faulty command must not end the chat.
                    logging.getLogger("dsh").debug("The command failed", exc_info=error)
                    self._screen.print(styled(describe(error), "red"))
                    is_early = isinstance(error, DshError) and error.code == "AGENT_BUSY"
                    most = 1 if is_early else _WORDS_OF_A_COMMAND
                    if len(text.split()) > most and not text.startswith("/login"):
                        self._screen.editor.give_back(text)
                self._changed.set()

    async def _run_command(self, text: str) -> bool:
        commands = self._agent.scope.get(SlashCommands)
        if _names_a_command(text, commands.commands):
            self._screen.print("", *formatting.prompt_lines(text))
        self._changed.set()
        try:
            with anyio.CancelScope() as self._command:
                if _is_for_the_shell(text):
                    await self._run_in_the_shell(text[1:].strip())
                    return True
                return await commands.dispatch(self, text)
        finally:
            self._command = None
        self._screen.warn("Interrupted.")
        return True

    async def _run_in_the_shell(self, script: str) -> None:
        from dsh_chat._shell_escape import run_for_user

        try:
            self.show(
                await run_for_user(self._agent, script, partial(self._view.watch, OWN_COMMAND))
            )
        finally:
            self._view.stop_watching(OWN_COMMAND)

    async def _keep_fresh(self) -> None:
        """It sleeps while nothing happens."""
        while True:
            if self._agent.status == "idle" and not self._command:
                await self._changed.wait()
            if self._changed.is_set():
                self._changed = anyio.Event()
                with suppress(DshError):  # The agent may be on its way out.
                    self._status = await status_of(self._harness, self._agent)
            self._screen.refresh()
            await anyio.sleep(_TICK_SECONDS)
            with anyio.move_on_after(2):
                await self._view.read_output()
            self._screen.refresh()


def _names_a_command(text: str, commands: Container[str]) -> bool:
    is_known = text.startswith("/") and text.split(maxsplit=1)[0][1:] in commands
    return is_known or _is_for_the_shell(text)


def _is_for_the_shell(text: str) -> bool:
    """Pasted Markdown may start with an image."""
    return text.startswith("!") and bool(text[1:].strip()) and not text.startswith(("![", "!!"))
