// Builds the vendor bundle and its licences. With --check, fails if the committed files differ from the result.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const web = dirname(dirname(fileURLToPath(import.meta.url)));

const built = buildSync({
  absWorkingDir: web,
  entryPoints: ["tools/vendor-entry.js"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "none",
  banner: { js: "// Built by daemon/web/tools/bundle.js. The licences are in LICENSES.txt." },
  metafile: true,
  write: false,
});

const folders = Object.keys(built.metafile.inputs).flatMap(
  (input) => input.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = [...new Set(folders)].sort().map(notice);
const files = {
  "vendor.js": built.outputFiles[0].text,
  "LICENSES.txt": `agentd's web page contains these libraries, minified and otherwise unchanged.\n${notices.join("")}`,
};

for (const [name, text] of Object.entries(files)) {
  const path = join(web, "page/vendor", name);
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (readFileSync(path, "utf8") !== text) {
    console.error(`${path} is not what its sources build: run \`node daemon/web/tools/bundle.js\``);
    process.exitCode = 1;
  }
}

/**
 * A package's name, version and licence text.
 * @param {string} folder
 */
function notice(folder) {
  const read = (/** @type {string} */ name) => readFileSync(join(web, folder, name), "utf8");
  const { name, version, license } = JSON.parse(read("package.json"));
  const texts = readdirSync(join(web, folder)).filter((file) => /^licen[cs]e/i.test(file));
  if (texts.length === 0) throw new Error(`${name} comes with no licence text`);
  const text = texts.sort().map(read).join("\n").replaceAll("\r\n", "\n").trim();
  return `\n${"=".repeat(100)}\n${name} ${version} (${license})\n\n${text}\n`;
}
