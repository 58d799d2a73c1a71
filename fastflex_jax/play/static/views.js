// Draws a game. Text from players is only ever set as text.

export const COLOURS = ["cyan", "brown", "red", "orange"];
export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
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

// `difference` has pairs of a tag and its text.
export function drawText(node, { state, difference, space }) {
  const tags = { del: "del", ins: "ins" };
  const parts = (difference ?? [["span", state]]).map(([kind, text]) => element(tags[kind] ?? "span", {}, text));
  node.replaceChildren(...parts.flatMap((part, n) => (n && space ? [space, part] : [part])));
  node.removeAttribute("role");
  node.dir = "auto";
  node.dataset.state = JSON.stringify(state);
  return node;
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
    const parts = [element("b", {}, percent(guess.probability)), drawText(element("samp"), guess)];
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
  $("moves").textContent = "Say how this state should change.";
  drawText($("now"), game);
  const labels = { build: "Edit the result", "confirm-built": "Confirm my result", restart: "Reset state", skip: "Next state" };
  for (const [id, label] of Object.entries(labels)) $(id).textContent = label;
}

export function showPuzzle(game) {
  document.body.dataset.task = game.task;
  if (game.task === "text") return showText(game);
  const number = game.puzzle - game.level * game.puzzles_in_a_level + 1;
  const extra = number - game.puzzles_in_a_level;
  $("progress").textContent =
    extra > 0
      ? `Extra puzzle ${extra}`
      : `Level ${game.level + 1}: ${game.levels[game.level]} · puzzle ${number} of ${game.puzzles_in_a_level}`;
  $("moves").textContent =
    game.moves > 1 ? `Goals take up to ${game.moves} moves, one in each turn.` : "Say what turns Now into Goal.";
  for (const [id, state] of [["now", game.state], ["goal", game.goal]]) draw($(id), state, highest(game.state, game.goal));
  $("level").replaceChildren(...game.levels.map((name, n) => new Option(`${n + 1}. ${name}`, n)));
  $("level").value = game.level;
}

function meaningRow({ word, text, utterance, state, result }) {
  const picture = (each) => draw(element("div", { className: "board", role: "img" }), each);
  const example = [
    element("bdi", { className: "hint" }, utterance),
    element("div", { className: "example" }, picture(state), "→", picture(result)),
  ];
  const cells = [[element("b", {}, element("bdi", {}, word))], [text], example];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
}

export function showRecord(game) {
  const lately = game.lately.map((right) => (right ? "✓" : "✗")).join(" ");
  const summary = `${game.right} of ${count(game.turns, "turn")} (${percent(game.right / game.turns)})`;
  $("score").replaceChildren(...(game.turns ? [summary, element("br"), `Lately: ${lately}`] : ["No turns yet."]));
  $("words").hidden = !game.meanings.length;
  $("no-words").hidden = Boolean(game.meanings.length);
  $("words").tBodies[0].replaceChildren(...game.meanings.map(meaningRow));
  $("history").start = game.turns;
  $("history").replaceChildren(
    ...game.history
      .map((turn) => element("li", {}, element("bdi", {}, turn.utterance), turn.correct ? " ✓ right" : " ✗ wrong"))
      .reverse(),
  );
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
