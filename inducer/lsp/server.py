"""The LSP server and its message handlers.

Work runs on threads beside the event loop. An edit cancels the work on the previous version.
"""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcContentModified, JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

import inducer
from inducer._util.files import read_file_stat_signature, remove_temporary_directories
from inducer._util.notes import suppress_notes
from inducer._util.progress import bind_context_variable, cancel_event_var
from inducer.errors import InducerError
from inducer.lsp import navigation, renaming
from inducer.lsp.analysis import DocumentAnalysis
from inducer.lsp.diagnostics import (
    build_error_diagnostics,
    build_quick_fixes,
    compute_rule_lint_diagnostics,
)
from inducer.lsp.live_metrics import LiveMetrics, LiveMetricsProvider

_CHECK_DEBOUNCE_SECONDS = 0.3
_FILE_POLL_INTERVAL_SECONDS = 1
_REQUEST_FAILED = lsp.LSPErrorCodes.RequestFailed


class SerialExecutor:
    """A single worker thread for one category of work, so that slow work blocks no other."""

    def __init__(self) -> None:
        self._thread_pool = ThreadPoolExecutor(1)

    async def run_in_thread[R](self, function: Callable[..., R], *arguments: Any) -> R:
        """Call `function` with `arguments` on the worker thread, and return its result.

        Cancelling the awaiting task sets the cancel event that `function` polls.
        """
        cancel_event = threading.Event()

        def call_with_cancel_event() -> R:
            with bind_context_variable(cancel_event_var, cancel_event), suppress_notes():
                return function(*arguments)

        try:
            event_loop = asyncio.get_running_loop()
            return await event_loop.run_in_executor(
                self._thread_pool, copy_context().run, call_with_cancel_event
            )
        finally:
            cancel_event.set()


class _DocumentTasks(NamedTuple):
    """The tasks that process one version of a document; each awaits those before it."""

    analysis: asyncio.Task[DocumentAnalysis]
    metrics: asyncio.Task[LiveMetrics]
    diagnostics: asyncio.Task[None]


class RuleLanguageServer(LanguageServer):
    """The language server for rule files, which analyzes each open document in the background.

    Attributes:
        metrics_provider: The evaluator of documents on their tables.
        tasks_by_uri: The tasks for the latest version of each open document.
    """

    def __init__(self) -> None:
        # Synchronization is by full text, because pygls applies an incremental change with a set
        # of line terminators that differs from the protocol's.
        super().__init__("inducer", inducer.__version__, lsp.TextDocumentSyncKind.Full)
        self.metrics_provider = LiveMetricsProvider()
        self.tasks_by_uri: dict[str, _DocumentTasks] = {}
        self.parse_executor = SerialExecutor()
        self.request_executor = SerialExecutor()
        self.metrics_executor = SerialExecutor()
        self.check_executor = SerialExecutor()

    @property
    def workspace_directories(self) -> list[str]:
        """The paths of the client's workspace directories, followed by its root path."""
        paths = (to_fs_path(directory.uri) for directory in self.workspace.folders.values())
        return [path for path in (*paths, self.workspace.root_path) if path]

    @property
    def editor_buffer_texts_by_path(self) -> dict[str, str]:
        """The current text of each open document, keyed by real path."""
        documents = self.workspace.text_documents.values()
        return {os.path.realpath(document.path): document.source for document in documents}

    def start_analysis(self, uri: str) -> None:
        """Start the tasks that parse, evaluate and check the document `uri`, replacing any others.

        Diagnostics are published after each stage, so that syntax errors appear first.
        """
        self.cancel_analysis(uri)
        document = self.workspace.get_text_document(uri)
        analyze_document = partial(
            DocumentAnalysis,
            document.path,
            self.editor_buffer_texts_by_path,
            self.workspace.position_codec,
        )
        publish_diagnostics = partial(self.send_diagnostics, uri, document.version)

        async def compute_metrics_after_parsing() -> LiveMetrics:
            return await self.metrics_executor.run_in_thread(
                self.metrics_provider.compute_live_metrics, await analysis_task
            )

        async def publish_diagnostics_in_stages() -> None:
            analysis = await analysis_task
            diagnostics = await self.parse_executor.run_in_thread(
                build_error_diagnostics, analysis, analysis.error
            )
            publish_diagnostics(diagnostics)
            metrics = await metrics_task
            if metrics.diagnostics:
                diagnostics = [*diagnostics, *metrics.diagnostics]
                publish_diagnostics(diagnostics)
            if analysis.model:
                await asyncio.sleep(_CHECK_DEBOUNCE_SECONDS)
                check_diagnostics = await self.check_executor.run_in_thread(
                    compute_rule_lint_diagnostics, analysis, metrics.table
                )
                publish_diagnostics([*diagnostics, *check_diagnostics])

        analysis_task = asyncio.create_task(self.parse_executor.run_in_thread(analyze_document))
        metrics_task = asyncio.create_task(compute_metrics_after_parsing())
        diagnostics_task = asyncio.create_task(publish_diagnostics_in_stages())
        self.tasks_by_uri[uri] = _DocumentTasks(analysis_task, metrics_task, diagnostics_task)

    def send_diagnostics(
        self, uri: str, version: int | None, diagnostics: list[lsp.Diagnostic]
    ) -> None:
        """Publish `diagnostics` to the client for `version` of the document `uri`."""
        params = lsp.PublishDiagnosticsParams(uri, diagnostics, version)
        self.text_document_publish_diagnostics(params)

    def cancel_analysis(self, uri: str) -> None:
        """Cancel and discard the background tasks of the document `uri`, if it has any."""
        for task in self.tasks_by_uri.pop(uri, ()):
            task.cancel()

    def find_dependent_uris(self, uri: str) -> list[str]:
        """Return the URIs of the other open documents that import the document `uri`, or may.

        A document may import it if its analysis is unfinished or has failed.
        """
        path = os.path.realpath(to_fs_path(uri) or uri)
        dependent_uris = []
        for other_uri, tasks in self.tasks_by_uri.items():
            if other_uri == uri:
                continue
            task = tasks.analysis
            if not task.done() or task.exception() or path in task.result().used_paths:
                dependent_uris.append(other_uri)
        return dependent_uris

    def restart_analyses(self, uris: Iterable[str]) -> None:
        """Analyze the documents `uris` again, and ask the client to refresh its inlay hints.

        The client would not request the hints by itself, because the documents' text is unchanged.
        """
        uris = list(uris)  # it may iterate over `tasks_by_uri`, which the loop changes
        for uri in uris:
            self.start_analysis(uri)
        workspace = self.client_capabilities.workspace
        if uris and workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def poll_file_changes(self) -> None:
        """Restart the analysis of each document whose table or imported files changed on disk.

        Polling is necessary because not all editors report such changes.
        """
        outdated_uris = []
        for uri, tasks in self.tasks_by_uri.items():
            task = tasks.metrics
            if not task.done() or task.cancelled() or task.exception():
                continue
            signatures = task.result().file_signatures
            if any(read_file_stat_signature(path) != signatures[path] for path in signatures):
                outdated_uris.append(uri)
        self.restart_analyses(outdated_uris)

    def poll_files_periodically(self) -> None:
        """Poll for changed files now, and schedule the next poll on the event loop."""
        event_loop = asyncio.get_running_loop()
        event_loop.call_later(_FILE_POLL_INTERVAL_SECONDS, self.poll_files_periodically)
        self.poll_file_changes()

    def apply_settings(self, settings: object) -> None:
        """Set the default table from `inducer.table` in the client's `settings`.

        The path is relative to the first workspace directory. Settings without an `inducer`
        section are ignored.
        """
        section = settings.get("inducer") if isinstance(settings, Mapping) else None
        if isinstance(section, Mapping):
            table_path = os.path.expanduser(str(section.get("table") or ""))
            self.metrics_provider.default_table_path = (
                os.path.join(*self.workspace_directories[:1], table_path) if table_path else None
            )

    async def wait_for_task[R](self, task: asyncio.Task[R]) -> R:
        """Return the result of `task`, without cancelling it if the waiting request is cancelled.

        Raises:
            JsonRpcContentModified: `task` was cancelled because its document changed or closed.
        """
        await asyncio.wait([task])
        if task.cancelled():
            raise JsonRpcContentModified
        return task.result()

    async def run_handler_on_requested_document[R](
        self, params: Any, handler: Callable[..., R], *arguments: Any
    ) -> R | None:
        """Run `handler(analysis, *arguments)` on a thread, for the document that `params` names.

        Return its result, or None if the document is not open. An `InducerError` becomes an LSP
        error response.
        """
        tasks = self.tasks_by_uri.get(params.text_document.uri)
        if tasks is None:
            return None
        try:
            analysis = await self.wait_for_task(tasks.analysis)
            return await self.request_executor.run_in_thread(handler, analysis, *arguments)
        except InducerError as error:
            raise JsonRpcException(str(error), _REQUEST_FAILED) from None


server = RuleLanguageServer()


@server.feature(lsp.INITIALIZE)
def _handle_initialize_request(params: lsp.InitializeParams) -> None:
    server.apply_settings(params.initialization_options)


@server.feature(lsp.INITIALIZED)
def _handle_initialized_notification(_: lsp.InitializedParams) -> None:
    server.poll_files_periodically()


@server.feature(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION)
def _handle_configuration_change(params: lsp.DidChangeConfigurationParams) -> None:
    server.apply_settings(params.settings)
    server.restart_analyses(server.tasks_by_uri)


def _analyze_document_and_dependents(uri: str) -> None:
    server.start_analysis(uri)
    server.restart_analyses(server.find_dependent_uris(uri))


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def _handle_document_open(params: lsp.DidOpenTextDocumentParams) -> None:
    _analyze_document_and_dependents(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _handle_document_change(params: lsp.DidChangeTextDocumentParams) -> None:
    _analyze_document_and_dependents(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _handle_document_save(params: lsp.DidSaveTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.restart_analyses([uri, *server.find_dependent_uris(uri)])


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _handle_document_close(params: lsp.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.cancel_analysis(uri)
    server.send_diagnostics(uri, None, [])
    server.restart_analyses(server.find_dependent_uris(uri))


@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _handle_watched_files_change(_: lsp.DidChangeWatchedFilesParams) -> None:
    server.restart_analyses(server.tasks_by_uri)


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
async def _handle_inlay_hint_request(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    server.poll_file_changes()
    tasks = server.tasks_by_uri.get(params.text_document.uri)
    if tasks is None:
        return []
    metrics = await server.wait_for_task(tasks.metrics)
    return [
        hint
        for hint in metrics.inlay_hints
        if params.range.start.line <= hint.position.line <= params.range.end.line
    ]


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions([".", "{", '"']))
async def _handle_completion_request(
    params: lsp.CompletionParams,
) -> list[lsp.CompletionItem] | None:
    def build_completions_at_cursor(analysis: DocumentAnalysis) -> list[lsp.CompletionItem]:
        column_types = server.metrics_provider.get_column_types(analysis)
        return navigation.build_completion_items(analysis, params.position, column_types)

    return await server.run_handler_on_requested_document(params, build_completions_at_cursor)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
async def _handle_hover_request(params: lsp.HoverParams) -> lsp.Hover | None:
    return await server.run_handler_on_requested_document(
        params, navigation.build_hover, params.position
    )


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
async def _handle_definition_request(params: lsp.DefinitionParams) -> lsp.Location | None:
    return await server.run_handler_on_requested_document(
        params, navigation.find_definition, params.position
    )


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def _handle_document_symbol_request(
    params: lsp.DocumentSymbolParams,
) -> list[lsp.DocumentSymbol] | None:
    return await server.run_handler_on_requested_document(params, navigation.build_document_symbols)


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
async def _handle_formatting_request(
    params: lsp.DocumentFormattingParams,
) -> list[lsp.TextEdit] | None:
    return await server.run_handler_on_requested_document(params, navigation.build_formatting_edits)


@server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
async def _handle_code_action_request(params: lsp.CodeActionParams) -> list[lsp.CodeAction] | None:
    return await server.run_handler_on_requested_document(
        params, build_quick_fixes, params.text_document.uri, params.context.diagnostics
    )


@server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
async def _handle_prepare_rename_request(
    params: lsp.PrepareRenameParams,
) -> lsp.PrepareRenamePlaceholder | None:
    def build_rename_placeholder(analysis: DocumentAnalysis) -> lsp.PrepareRenamePlaceholder:
        symbol = renaming.require_renamable_occurrence(analysis, params.position)
        symbol_range = analysis.document.to_lsp_range(symbol.span)
        return lsp.PrepareRenamePlaceholder(symbol_range, symbol.name)

    return await server.run_handler_on_requested_document(params, build_rename_placeholder)


@server.feature(lsp.TEXT_DOCUMENT_RENAME)
async def _handle_rename_request(params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    documents = server.workspace.text_documents.values()
    open_uris_by_path = {os.path.realpath(document.path): document.uri for document in documents}
    buffers = server.editor_buffer_texts_by_path

    def build_rename_workspace_edit(analysis: DocumentAnalysis) -> lsp.WorkspaceEdit:
        # The buffers of the files that import this one may have changed since it was analyzed.
        analysis = DocumentAnalysis(analysis.path, buffers, analysis.document.codec)
        search_directories = server.workspace_directories
        if not search_directories and os.path.isabs(analysis.path):
            search_directories = [os.path.dirname(analysis.path)]
        edits_by_path = renaming.compute_rename_edits(
            analysis, params.position, params.new_name, search_directories
        )
        edits_by_uri = {}
        for path, edits in edits_by_path.items():
            open_uri = open_uris_by_path.get(os.path.realpath(path))
            edits_by_uri[open_uri or navigation.convert_path_to_uri(path)] = edits
        return lsp.WorkspaceEdit(edits_by_uri)

    return await server.run_handler_on_requested_document(params, build_rename_workspace_edit)


def _should_emit_log_record(record: logging.LogRecord) -> bool:
    """Return False if `record` logs a `JsonRpcException`, which is an expected error response."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))


def run_language_server() -> None:
    """Serve LSP on standard input and output until the client disconnects, then end the process."""
    # The protocol uses duplicates of the descriptors, so that a path such as /dev/stdin in a rule
    # file cannot reach its streams.
    input_stream = os.fdopen(os.dup(0), "rb")
    output_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_should_emit_log_record)
    server.start_io(input_stream, output_stream)
    remove_temporary_directories()
    sys.stderr.flush()
    os._exit(0)  # a normal exit would wait for a thread that is still reading a table
