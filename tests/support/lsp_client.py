"""A minimal LSP client that runs `inducer lsp` as a subprocess."""

import json
import queue
import re
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from typing import Self

TIMEOUT_SECONDS = 120
CURSOR_MARKER = "§"


class LspResponseError(Exception):
    """The server answered a request with an error response."""


class LspClient:
    """A client that tracks open documents, which are named by their path in the workspace.

    `encoding` is the LSP position encoding, and `table` is the server's `inducer.table` setting.
    """

    def __init__(self, workspace_directory, encoding="utf-16", table=None):
        self.workspace_directory = Path(workspace_directory)
        self.open_documents = {}
        self.server_request_methods = []  # methods of the requests that the server has sent
        self._codec = "utf-16-le" if encoding == "utf-16" else "utf-8"
        self._code_unit_size = 2 if encoding == "utf-16" else 1
        self._id_counter = count(1)  # request IDs and document versions
        self._document_versions = {}
        self._pending_diagnostics = []
        self._message_queue = queue.Queue()
        command = [sys.executable, "-m", "inducer", "lsp"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        threading.Thread(target=self._read_messages, daemon=True).start()
        capabilities = {
            "general": {"positionEncodings": [encoding]},
            "workspace": {"inlayHint": {"refreshSupport": True}},
        }
        self.send_request(
            "initialize",
            capabilities=capabilities,
            rootUri=self.workspace_directory.as_uri(),
            initializationOptions={"inducer": {"table": table}},
        )
        self.send_notification("initialized")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_):
        try:
            self.send_request("shutdown")
            self.send_notification("exit")
            assert self._process.wait(TIMEOUT_SECONDS) == 0
        finally:
            self._process.kill()

    def _read_messages(self):
        for line in self._process.stdout:
            if line.startswith(b"Content-Length"):
                content_length = int(line.split(b":")[1])
            elif not line.strip():
                self._message_queue.put(json.loads(self._process.stdout.read(content_length)))

    def _send_message(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _receive_message(self):
        """Return the next message. Store published diagnostics, and answer server requests."""
        message = self._message_queue.get(timeout=TIMEOUT_SECONDS)
        if message.get("method") == "textDocument/publishDiagnostics":
            self._pending_diagnostics.append(message["params"])
        elif "method" in message:
            assert "id" in message, message
            self.server_request_methods.append(message["method"])
            self._send_message(id=message["id"], result=None)
        return message

    def send_notification(self, method, **params):
        if method == "exit":
            self._send_message(method=method)
        else:
            self._send_message(method=method, params=params)

    def send_request(self, method, **params):
        """Send a request and return its result. Raise if the server responds with an error."""
        request_id = next(self._id_counter)
        self._send_message(id=request_id, method=method, params=params or None)
        while True:
            message = self._receive_message()
            if message.get("id") == request_id and "method" not in message:
                break
        if "error" in message:
            raise LspResponseError(message["error"]["message"])
        return message["result"]

    def get_uri(self, name):
        return (self.workspace_directory / name).as_uri()

    def send_document_request(self, name, method, **params):
        """Send the request `textDocument/<method>` for document `name` and return its result."""
        return self.send_request(
            f"textDocument/{method}", textDocument={"uri": self.get_uri(name)}, **params
        )

    def set_text(self, name, text=None):
        """Open document `name`, or replace its text. `text` defaults to the file's content.

        Remove `CURSOR_MARKER` from `text` and return its LSP position, or None if it is absent.
        """
        if text is None:
            text = (self.workspace_directory / name).read_text("utf-8")
        prefix, marker, suffix = text.partition(CURSOR_MARKER)
        text = prefix + suffix
        document = {"uri": self.get_uri(name), "version": next(self._id_counter)}
        self._pending_diagnostics.clear()
        if name in self.open_documents:
            changes = [{"text": text}]
            self.send_notification(
                "textDocument/didChange", textDocument=document, contentChanges=changes
            )
        else:
            document |= {"languageId": "inducer", "text": text}
            self.send_notification("textDocument/didOpen", textDocument=document)
        self.open_documents[name] = text
        self._document_versions[name] = document["version"]
        if not marker:
            return None
        *previous_lines, line_prefix = re.split(r"\r\n|\n", prefix)
        character = len(line_prefix.encode(self._codec)) // self._code_unit_size
        return {"line": len(previous_lines), "character": character}

    def save_document(self, name):
        (self.workspace_directory / name).write_text(self.open_documents[name], "utf-8")
        self.send_notification("textDocument/didSave", textDocument={"uri": self.get_uri(name)})

    def close_document(self, name):
        del self.open_documents[name]
        self._pending_diagnostics.clear()
        self.send_notification("textDocument/didClose", textDocument={"uri": self.get_uri(name)})

    def wait_for_diagnostics(self, name, substring=""):
        """Wait for the next diagnostics of the document's current version that have `substring`."""
        while True:
            for index, params in enumerate(self._pending_diagnostics):
                if (
                    params["uri"] == self.get_uri(name)
                    and params.get("version") == self._document_versions[name]
                    and substring in str(params["diagnostics"])
                ):
                    return self._pending_diagnostics.pop(index)["diagnostics"]
            self._receive_message()

    def request_inlay_hints(self, name):
        """Request all inlay hints of document `name`, and return their labels by line index."""
        full_range = {"start": {"line": 0, "character": 0}, "end": {"line": 10**6, "character": 0}}
        inlay_hints = self.send_document_request(name, "inlayHint", range=full_range)
        return {hint["position"]["line"]: hint["label"] for hint in inlay_hints}

    def _compute_offset(self, text, position):
        """Convert the LSP `position` to an index into `text`."""
        lines = re.findall(r".*\n|.*", text)
        encoded_line = lines[position["line"]].encode(self._codec)
        byte_count = position["character"] * self._code_unit_size
        line_prefix = encoded_line[:byte_count].decode(self._codec)
        return sum(map(len, lines[: position["line"]])) + len(line_prefix)

    def _compute_offsets(self, text, lsp_range):
        """Convert `lsp_range` to start and end indices into `text`."""
        start = self._compute_offset(text, lsp_range["start"])
        end = self._compute_offset(text, lsp_range["end"])
        return start, end

    def get_text(self, name):
        """Return the buffer of document `name` if it is open, else the file's content."""
        return self.open_documents.get(name) or (self.workspace_directory / name).read_text("utf-8")

    def get_range_text(self, name, lsp_range):
        """Return the text of document `name` in `lsp_range`."""
        text = self.get_text(name)
        start, end = self._compute_offsets(text, lsp_range)
        return text[start:end]

    def apply_edits(self, name, edits):
        """Return the text of document `name` with `edits` applied. The buffer is not changed."""
        text = self.get_text(name)
        replacements = [
            (self._compute_offsets(text, edit["range"]), edit["newText"]) for edit in edits
        ]
        replacements.sort(key=lambda replacement: replacement[0])
        for (start, end), new_text in reversed(replacements):
            text = text[:start] + new_text + text[end:]
        return text
