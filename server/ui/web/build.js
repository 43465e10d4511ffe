// Bundles src into ../dist, which the Go package embeds. With --check it writes
// nothing, and fails if ../dist is not what it would write.
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { build } from "esbuild";

const dist = "../dist";

async function notices() {
  const lock = JSON.parse(await readFile("package-lock.json", "utf8"));
  const sections = ["The inspector's bundle includes these packages."];
  for (const [path, entry] of Object.entries(lock.packages)) {
    if (path === "" || entry.dev) continue;
    const licence = (await readdir(path)).find((name) => /^licen[cs]e/i.test(name));
    const text = await readFile(`${path}/${licence}`, "utf8");
    sections.push(`== ${path.replace("node_modules/", "")} ${entry.version} ==\n\n${text.trim()}`);
  }
  return `${sections.join("\n\n")}\n`;
}

async function bundle() {
  const { outputFiles } = await build({
    entryPoints: { app: "src/main.tsx", style: "src/styles/index.css" },
    outdir: dist,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    legalComments: "none",
    banner: { js: "// Code generated from ../web. DO NOT EDIT. Licences: NOTICES.txt" },
    write: false,
  });
  return new Map([
    ...outputFiles.map((file) => [basename(file.path), file.text]),
    ["index.html", await readFile("src/index.html", "utf8")],
    ["icon.svg", await readFile("src/icon.svg", "utf8")],
    ["NOTICES.txt", await notices()],
  ]);
}

const files = await bundle();
await mkdir(dist, { recursive: true });
const stale = [];
for (const name of new Set([...files.keys(), ...(await readdir(dist))])) {
  if ((await readFile(`${dist}/${name}`, "utf8").catch(() => null)) !== files.get(name)) stale.push(name);
}
if (!process.argv.includes("--check")) {
  for (const name of stale)
    await (files.has(name) ? writeFile(`${dist}/${name}`, files.get(name)) : rm(`${dist}/${name}`));
} else if (stale.length > 0) {
  console.error(`server/ui/dist is stale (${stale.join(", ")}); run "npm run build" in server/ui/web`);
  process.exit(1);
}
