import { window, workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client;

async function start(watcher) {
  const settings = workspace.getConfiguration("inducer");
  const command = settings.get("command");
  client = new LanguageClient(
    "inducer",
    { command, args: ["lsp"] },
    {
      documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "inducer" })),
      initializationOptions: { inducer: { table: settings.get("table") } },
      synchronize: { configurationSection: "inducer", fileEvents: watcher },
    },
  );
  try {
    await client.start();
  } catch {
    window.showErrorMessage(
      "inducer did not start. Install it with the 'lsp' extra, and set inducer.command to its path.",
    );
  }
}

export async function activate({ subscriptions }) {
  const watcher = workspace.createFileSystemWatcher("**/*.{rules,model,csv,tsv,xlsx,parquet}");
  const restart = workspace.onDidChangeConfiguration(async (change) => {
    if (change.affectsConfiguration("inducer.command")) {
      await deactivate();
      await start(watcher);
    }
  });
  subscriptions.push(watcher, restart);
  await start(watcher);
}

export async function deactivate() {
  if (client?.isRunning()) await client.stop();
}
