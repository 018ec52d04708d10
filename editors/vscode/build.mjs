import { copyFile } from "node:fs/promises";
import { build } from "esbuild";

await build({
  entryPoints: ["extension.mjs"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  target: "node20", // it runs in the Node.js that VS Code brings
  external: ["vscode"],
});
await copyFile("../../grammar/rules.tmLanguage.json", "dist/rules.tmLanguage.json");
