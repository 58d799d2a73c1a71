// The page holds no truth of its own: each change goes to the server, which answers with the game.
// Text from players is only ever set as text.

const COLOURS = ["cyan", "brown", "red", "orange"];
const HIGHEST = 8;
const $ = (id) => document.getElementById(id);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const percent = (share) => `${Math.round(100 * share)}%`;

let game = null;
let choice = null; // {utterance, guesses, index, built}
let busy = false;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function say(text, problem = false) {
  $("message").textContent = text;
  $("message").classList.toggle("problem", problem);
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  let response;
  try {
    response = await fetch(`api/games${path}`, body && { ...post, body: JSON.stringify(body) });
  } catch {
    throw new Error("The server cannot be reached. Your confirmed turns are safe; try again");
  }
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

const change = (action, body) => call(`/${game.id}/${action}`, { ...body, revision: game.revision });

// One request at a time, so that a double click cannot confirm twice.
async function attempt(action) {
  if (busy) return;
  busy = true;
  $("play").ariaBusy = "true";
  const slow = setTimeout(() => say("Working…"), 400);
  try {
    await action();
  } catch (error) {
    if (error.status === 409) await call(`/${game.id}`).then(show, () => {});
    say(`${error.message[0].toUpperCase()}${error.message.slice(1)}.`, true);
  } finally {
    clearTimeout(slow);
    busy = false;
    $("play").ariaBusy = "false";
  }
}

function block(colour) {
  return element("span", { className: `block ${COLOURS[colour]}` }, COLOURS[colour][0].toUpperCase());
}

function draw(board, state) {
  board.replaceChildren(...state.map((pile) => element("div", { className: "pile" }, ...pile.map(block))));
  const piles = state.map((pile) => pile.map((colour) => COLOURS[colour]).join(" under ") || "empty");
  board.ariaLabel = `From the left: ${piles.join("; ")}`;
  board.dataset.state = JSON.stringify(state);
}

function show(next) {
  game = next;
  choice = null;
  history.replaceState(null, "", `#${game.id}`);
  const number = game.puzzle - game.level * game.puzzles_in_a_level + 1;
  const total = game.level < game.levels.length - 1 ? ` of ${game.puzzles_in_a_level}` : "";
  $("progress").textContent = `Level ${game.level + 1}: ${game.levels[game.level]} · puzzle ${number}${total}`;
  draw($("now"), game.state);
  draw($("goal"), game.goal);
  $("level").replaceChildren(...game.levels.map((name, n) => new Option(`${n + 1}. ${name}`, n)));
  $("level").value = game.level;
  $("learner").replaceChildren(...game.learners.map((name) => new Option(name)));
  $("learner").value = $("kind").textContent = game.learner;
  $("undo").ariaDisabled = !game.turns;
  Object.assign($("download"), { href: `api/games/${game.id}/session.jsonl`, hidden: !game.turns });
  showRecord();
  showChoice();
}

function showRecord() {
  const lately = game.lately.map((right) => (right ? "✓" : "✗")).join(" ");
  const summary = `${game.right} of ${game.turns} turns (${percent(game.right / game.turns)})`;
  $("score").replaceChildren(...(game.turns ? [summary, element("br"), `Lately: ${lately}`] : ["No turns yet."]));
  $("words").hidden = !game.meanings.length;
  $("no-words").textContent = game.meanings.length ? "" : game.turns ? "This learner has none to show." : "Confirm a turn to see.";
  $("words").tBodies[0].replaceChildren(
    ...game.meanings.map(({ word, text, strength }) =>
      element("tr", {}, ...[element("bdi", {}, word), text, percent(strength)].map((cell) => element("td", {}, cell))),
    ),
  );
  $("history").start = game.turns;
  $("history").replaceChildren(
    ...game.history
      .map((turn) => element("li", {}, element("bdi", {}, turn.utterance), turn.correct ? " ✓ right" : " ✗ wrong"))
      .reverse(),
  );
}

const chosen = () => choice.built ?? choice.guesses[choice.index].state;

function showChoice() {
  $("choice").hidden = !choice;
  if (!choice) return;
  const { guesses, index, built } = choice;
  const title = built ? "Built by hand" : `Guess ${index + 1} of ${guesses.length} (${percent(guesses[index].probability)})`;
  $("caption").textContent = same(chosen(), game.goal) ? `${title} · this is the goal` : title;
  draw($("guess"), chosen());
  $("editor").hidden = !built;
  $("build").ariaPressed = Boolean(built);
  $("previous").ariaDisabled = !built && index === 0;
  $("next").ariaDisabled = !built && index === guesses.length - 1;
}

function step(by) {
  if (!choice?.guesses.length) return;
  if (!choice.built) choice.index = Math.max(0, Math.min(choice.guesses.length - 1, choice.index + by));
  choice.built = null;
  showChoice();
}

function startBuilding() {
  choice.built = structuredClone(game.state);
  const colour = () => Number($("colours").querySelector(":checked").value);
  const button = (text, ariaLabel, edit) =>
    element("button", { ariaLabel, onclick: () => (edit(), showChoice()) }, text);
  $("edits").replaceChildren(
    ...choice.built.map((pile, n) =>
      element(
        "div",
        {},
        button("+", `Add to pile ${n + 1}`, () => pile.length < HIGHEST && pile.push(colour())),
        button("−", `Remove from pile ${n + 1}`, () => pile.pop()),
      ),
    ),
  );
  showChoice();
}

async function ask() {
  const utterance = $("utterance").value;
  const { guesses } = await change("guesses", { utterance });
  if (utterance !== $("utterance").value) return;
  choice = { utterance, guesses, index: 0, built: null };
  say("");
  if (guesses.length) showChoice();
  else startBuilding();
}

async function confirmChoice() {
  const before = game;
  show(await change("turns", { utterance: choice.utterance, target: chosen() }));
  const verdict = game.lately.at(-1) ? "Its first guess was right." : "Now it knows better.";
  const progress = game.level > before.level ? "Level complete! " : game.puzzle > before.puzzle ? "Solved! " : "";
  say(progress + verdict);
  $("utterance").value = "";
  $("utterance").focus();
}

async function open(id) {
  try {
    show(id ? await call(`/${encodeURIComponent(id)}`) : await call("", {}));
    say("");
  } catch (error) {
    if (error.status !== 404) throw error;
    show(await call("", {}));
    say("That game is not on this server, so this is a new one.", true);
  }
}

const goTo = (puzzle) => attempt(async () => (show(await change("puzzle", { puzzle })), say("")));

$("colours").append(
  ...COLOURS.map((name, value) =>
    element("label", {}, element("input", { type: "radio", name: "colour", value, checked: !value }), block(value), name),
  ),
);
$("say").onsubmit = (event) => {
  event.preventDefault();
  attempt(choice ? confirmChoice : ask);
};
$("ask").onclick = (event) => {
  // Enter in the field also "clicks" this button, with the focus still in the field.
  if (document.activeElement === $("utterance") && !event.detail) return;
  event.preventDefault();
  attempt(ask);
};
$("utterance").oninput = () => {
  choice = null;
  showChoice();
};
$("utterance").onkeydown = (event) => {
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || !choice || event.isComposing) return;
  event.preventDefault();
  step(by);
};
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("confirm").onclick = () => attempt(confirmChoice);
$("build").onclick = () => (choice.built ? step(0) : startBuilding());
$("undo").onclick = () => attempt(async () => (show(await change("undo")), say("That turn is forgotten.")));
$("restart").onclick = () => goTo(game.puzzle);
$("skip").onclick = () => goTo(game.puzzle + 1);
$("level").onchange = () => goTo($("level").value * game.puzzles_in_a_level);
$("new").onclick = () =>
  attempt(async () => {
    const made = await call("", { learner: $("learner").value });
    history.pushState(null, "", `#${made.id}`);
    show(made);
    say("This is a new game. Your browser’s Back button returns to the last one.");
    $("utterance").focus();
  });
window.onhashchange = () => attempt(() => open(location.hash.slice(1)));
window.onhashchange();
