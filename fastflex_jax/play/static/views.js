// Draws a game. Text from players is only ever set as text.

export const COLOURS = ["cyan", "brown", "red", "orange"];
export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const chance = (share) => (share < 0.005 ? "<1%" : percent(share));
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const highest = (...states) => Math.max(1, ...states.flat().map((pile) => pile.length));
const share = (flags) => flags.filter(Boolean).length / flags.length;

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function block(colour) {
  return element("span", { className: `block ${COLOURS[colour]}` }, COLOURS[colour][0].toUpperCase());
}

function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

// JSON runs from left to right whatever its language, so each of its strings is isolated.
export const directionOf = (text) => (isJson(text) ? "ltr" : "auto");
const isolated = (piece) => piece.split(/("(?:[^"\\]|\\.)*")/).map((part, n) => (n % 2 ? element("bdi", {}, part) : part));
export const summaryOf = ({ summary }) => `It ${summary}.`;

// `difference` has pairs of a tag and its text.
export function drawText(node, { text, difference }) {
  const tags = { del: "del", ins: "ins" };
  node.dir = directionOf(text);
  const drawn = ([kind, piece]) => element(tags[kind] ?? "span", {}, ...(node.dir === "ltr" ? isolated(piece) : [piece]));
  node.replaceChildren(...(difference ?? [["span", text]]).map(drawn));
  node.removeAttribute("role");
  node.dataset.state = JSON.stringify(text);
  return node;
}

// Only the lines that differ, so that several guesses fit on the page.
function drawChange(change) {
  const [{ text, difference }, node] = [change, element("span", { className: "change" }, summaryOf(change))];
  if (difference.every(([kind]) => kind === "span")) return node;
  const shortened = ([kind, piece], n) => {
    const lines = piece.split("\n");
    const [first, last] = [n ? lines.slice(0, 1) : [], n < difference.length - 1 ? lines.slice(-1) : []];
    return [kind, kind === "span" && lines.length > first.length + last.length ? [...first, ...last].join("\n") : piece];
  };
  node.append(drawText(element("samp"), { text, difference: difference.map(shortened) }));
  return node;
}

export function showWhy(guess) {
  $("summary-of-guess").textContent = guess?.summary && !guess.is_unknown ? summaryOf(guess) : "";
  $("why").textContent = guess?.why?.reasons.join(" ") ?? "";
}

export function draw(board, state, rows = highest(state)) {
  board.replaceChildren(...state.map((pile) => element("div", { className: "pile" }, ...pile.map(block))));
  const piles = state.map((pile) => pile.map((colour) => COLOURS[colour]).join(" under ") || "empty");
  board.setAttribute("aria-label", `From the left: ${piles.join("; ")}`);
  board.dataset.state = JSON.stringify(state);
  board.style.setProperty("--rows", rows);
  return board;
}

export function showRanked(list, index, choose) {
  const row = (guess, n) => {
    const parts = guess.is_unknown ? [element("b", {}, "?"), "It does not know yet."] : [element("b", {}, chance(guess.probability)), drawChange(guess)];
    const button = element("button", { onclick: () => choose(n) }, ...parts);
    button.setAttribute("aria-pressed", n === index);
    return element("li", {}, button);
  };
  const hadFocus = $("ranked").contains(document.activeElement);
  $("ranked").replaceChildren(...list.map(row));
  if (hadFocus) $("utterance").focus({ preventScroll: true });
}

function showText(game) {
  $("progress").textContent = "Teach it your own domain";
  const example = game.examples[game.puzzle % game.states];
  const isUntouched = example && !game.turns && !game.revision;
  $("moves").textContent = isUntouched ? `${example.about} Try “${example.instruction}”.` : "Say how this state should change.";
  drawText($("now"), game);
  const labels = { build: "Edit the result", "confirm-built": "Confirm my result", restart: "Reset state", skip: "Next state" };
  for (const [id, label] of Object.entries(labels)) $(id).textContent = label;
}

export function showPuzzle(game) {
  document.body.dataset.task = game.task === "blocks" ? "blocks" : "text";
  $("notice").hidden = !game.has_another_model;
  $("wrong").hidden = !game.takes_rejections;
  if (game.task !== "blocks") return showText(game);
  const number = game.puzzle - game.level * game.puzzles_in_a_level + 1;
  const extra = number - game.puzzles_in_a_level;
  $("progress").textContent =
    extra > 0
      ? `Extra puzzle ${extra}`
      : `Level ${game.level + 1}: ${game.levels[game.level]} · puzzle ${number} of ${game.puzzles_in_a_level}`;
  const task = game.moves > 1 ? `Goals take up to ${game.moves} moves, one in each turn.` : "Say what turns Now into Goal.";
  $("moves").textContent = game.is_out_of_reach ? "The goal is out of reach. Undo, or restart." : task;
  for (const [id, state] of [["now", game.state], ["goal", game.goal]]) draw($(id), state, highest(game.state, game.goal));
  $("level").replaceChildren(...game.levels.map((name, n) => new Option(`${n + 1}. ${name}`, n)));
  $("level").value = game.level;
}

function pictures(state, result) {
  const picture = (each) => draw(element("div", { className: "board", role: "img" }), each);
  return element("div", { className: "example" }, picture(state), "→", picture(result));
}

function meaningRow({ word, text, utterance, state, result }) {
  const example = state ? [[element("bdi", { className: "hint" }, utterance), pictures(state, result)]] : [];
  const cells = [[element("b", {}, element("bdi", {}, word))], [text], ...example];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
}

function turnRow(turn) {
  const taught = turn.difference ? drawChange(turn) : pictures(turn.state, turn.target);
  const outcome = turn.rejected ? " ✗ you called this guess wrong" : turn.correct ? " ✓ first guess right" : " ✗ first guess wrong, and you taught";
  return element("li", {}, element("bdi", {}, turn.utterance), outcome, taught);
}

export function showExamples(game, choose) {
  const row = ({ about, instruction }, n) =>
    element("li", {}, element("button", { onclick: () => choose(n, instruction) }, `${about} Try “${instruction}”.`));
  $("starts").hidden = !game.examples?.length;
  $("examples").replaceChildren(...(game.examples ?? []).map(row));
}

export function showOwnStates({ own_states: states = [] }, choose) {
  const row = (text) => {
    const line = text.replace(/\s+/g, " ");
    const shown = element("bdi", { dir: directionOf(text) }, line.length > 60 ? `${line.slice(0, 60)}…` : line);
    return element("li", {}, element("button", { onclick: () => choose(text) }, "Bring back ", shown));
  };
  $("own-states").replaceChildren(...states.map(row));
}

export function showRecord(game) {
  const lately = game.lately.map((right) => (right ? "✓" : "✗")).join(" ");
  const summary = `${game.right} of ${count(game.turns, "turn")} (${percent(game.right / game.turns)})`;
  $("score").replaceChildren(...(game.turns ? [summary, element("br"), `Lately: ${lately}`] : ["No turns yet."]));
  $("words").hidden = !game.meanings.length;
  $("no-words").hidden = Boolean(game.meanings.length);
  $("words").tBodies[0].replaceChildren(...game.meanings.map(meaningRow));
  $("glossary").hidden = game.task !== "blocks" && !game.takes_rejections;
  $("history").replaceChildren(...game.history.map(turnRow).reverse());
  $("learner").replaceChildren(...game.learners.map((name) => new Option(name)));
  $("learner").value = $("kind").textContent = game.learner;
  $("learner").onchange = () => ($("description").textContent = game.descriptions[$("learner").value]);
  $("learner").onchange();
  for (const id of ["download", "final-download"]) {
    Object.assign($(id), { href: `api/games/${game.id}/session.jsonl`, hidden: !game.turns });
  }
}

export function showEnding({ solved, turns, right, correct }) {
  const ends = `${percent(share(correct.slice(0, 10)))} of the first ten, and ${percent(share(correct.slice(-10)))} of the last ten`;
  const score = turns ? ` Its first guess was right in ${right} of them${turns < 20 ? "" : `: ${ends}`}.` : "";
  $("summary").textContent = `You solved ${count(solved, "puzzle")} in ${count(turns, "turn")}.${score}`;
  const points = correct.map((_, n) => [
    40 + (290 * n) / Math.max(turns - 1, 1),
    110 - 100 * share(correct.slice(Math.max(n - 9, 0), n + 1)),
  ]);
  $("curve").querySelector("polyline").setAttribute("points", points.join(" "));
  $("curve").setAttribute("aria-label", `The learning curve.${score}`);
  $("curve").parentElement.hidden = turns < 2;
  $("last-turn").textContent = `turn ${turns}`;
}
