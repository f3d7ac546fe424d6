// Asks Gemini CLI's own policy engine. The argument is its `bundle` directory. Stdin has the cases, as JSON, and for each
// case it prints the answers to its calls. No call is carried out.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";

/**
 * @typedef {object} Case
 * @property {string} workspace A directory with `.gemini/settings.json`.
 * @property {{name: string, args: Record<string, string>}[]} calls
 */

const bundle = process.argv[2];
const main = readFileSync(join(bundle, "gemini.js"), "utf8");
const core = await import(join(bundle, main.match(/dist-\w+\.js/)?.[0] ?? ""));
// The chunk that loads settings has a name of its own in each release.
const program = readFileSync(join(bundle, main.match(/gemini-\w+\.js/)?.[0] ?? ""), "utf8");
const chunk = program.match(/\bloadSettings,[^}]*} from "\.\/([\w-]+\.js)"/)?.[1];
const { loadSettings } = await import(join(bundle, chunk ?? ""));
core.debugLogger.debug = () => {};

/** @type {Case[]} */
const cases = JSON.parse(await text(process.stdin));
for (const { workspace, calls } of cases) {
  process.chdir(workspace);
  const settings = loadSettings(workspace).merged;
  const mode = settings.general.defaultApprovalMode === "auto_edit" ? "autoEdit" : "default";
  const engine = new core.PolicyEngine(await core.createPolicyEngineConfig(settings, mode));
  /** @type {string[]} */
  const answers = [];
  for (const call of calls) {
    answers.push((await engine.check(call)).decision.replace("ask_user", "ask"));
  }
  console.log(JSON.stringify(answers));
}
