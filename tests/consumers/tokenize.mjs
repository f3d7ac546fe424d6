// VS Code's own tokenizer. Its argument is a grammar, and its input a list of texts, as JSON. For each text it prints a
// list of tokens, each as its text and its scopes.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

await oniguruma.loadWASM(readFileSync(createRequire(import.meta.url).resolve("vscode-oniguruma/release/onig.wasm")));
const [path] = process.argv.slice(2);
const written = textmate.parseRawGrammar(readFileSync(path, "utf8"), path);
const registry = new textmate.Registry({ onigLib: Promise.resolve(oniguruma), loadGrammar: async () => written });
const grammar = await registry.addGrammar(written);

/** @param {string} text */
function tokenize(text) {
  let state = textmate.INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    return tokens.map(({ startIndex, endIndex, scopes }) => [line.slice(startIndex, endIndex), scopes.slice(1)]);
  });
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(tokenize)));
