// The page holds no truth of its own: each change goes to the server, which answers with the game.

import { $, COLOURS, block, count, draw, element, percent, showEnding, showPuzzle, showRecord } from "./views.js";

const HIGHEST = 8;
const LAST_GAME = `fastflex ${location.pathname}`;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const field = $("utterance");

let game = null;
let guesses = null; // {list, index}, for the text that is in the field.
let built = null; // A hand-built state. It is kept until the board changes.
let building = false;
let playsOn = false;
let busy = false;
let asksNext = false;
let composing = false;
// Going to another address aborts this, so that a late reply cannot replace the game there.
let visit = new AbortController();

function say(text, problem = false) {
  $("message").textContent = text;
  $("message").classList.toggle("problem", problem);
}

async function call(path, body) {
  const { signal } = visit;
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/games${path}`, { ...post, signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (!answer) throw new Error("the server cannot be reached");
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

const change = (action, body) => call(`/${game.id}/${action}`, { ...body, revision: game.revision });

// One request at a time. `action` gives what to say when it is done.
async function attempt(action, doing = "Working") {
  if (busy) return;
  const [{ signal }, began] = [visit, Date.now()];
  const waiting = setInterval(() => {
    const seconds = Math.round((Date.now() - began) / 1000);
    const reason = seconds < 3 ? "" : " A learner can take up to a minute to prepare for a new size of turn.";
    const text = `${doing}…${reason}${seconds < 5 ? "" : ` (${seconds - (seconds % 5)} s)`}`;
    if (!signal.aborted && text !== $("message").textContent) say(text);
  }, 400);
  setBusy(true);
  try {
    say((await action()) ?? "");
  } catch (error) {
    asksNext = false; // Its answer would replace this message.
    if (error.status === 409) await call(`/${game.id}`).then(show, () => {});
    const conflict = "This game changed in another tab, so that was not done. Here it is now.";
    if (!signal.aborted) say(error.advice ?? (error.status === 409 ? conflict : sentence(error.message)), true);
  }
  clearInterval(waiting);
  if (signal.aborted) return;
  setBusy(false);
  if (asksNext) ask();
}

function setBusy(value) {
  busy = value;
  $("play").setAttribute("aria-busy", busy);
  if (game) showChoice();
}

function showOnly(id) {
  for (const each of ["door", "ending", "play"]) $(each).hidden = each !== id;
  $("record").hidden = id === "door";
}

function lastGame(remembered) {
  try {
    if (remembered) localStorage.setItem(LAST_GAME, JSON.stringify(remembered));
    return JSON.parse(localStorage.getItem(LAST_GAME));
  } catch {
    return null; // Some browsers refuse storage.
  }
}

function show(next) {
  if (!same([game?.id, game?.puzzle, game?.state], [next.id, next.puzzle, next.state])) [built, building] = [null, false];
  [game, guesses] = [next, null];
  playsOn &&= game.finished;
  if (game.turns || lastGame()?.id === game.id) lastGame({ id: game.id, turns: game.turns });
  showPuzzle(game);
  showRecord(game);
  showChoice();
  showOnly(game.finished && !playsOn ? "ending" : "play");
  if ($("ending").hidden) return;
  showEnding(game);
  $("ending-title").focus();
}

const chosen = () => (building ? built : guesses?.list[guesses.index].state);

function showChoice() {
  const { list, index } = guesses ?? {};
  const title = building ? "Built by hand" : list && `Guess ${index + 1} of ${list.length} (${percent(list[index].probability)})`;
  $("caption").textContent = title ? `${title}${same(chosen(), game.goal) ? " · the goal" : ""}` : "No guess yet";
  $("guess").hidden = !title;
  if (title) draw($("guess"), chosen());
  $("editor").hidden = !building;
  $("build").setAttribute("aria-pressed", building);
  const usable = { confirm: title, "confirm-built": title, undo: game.turns, redo: game.undone };
  Object.assign(usable, { previous: list && (building || index > 0), next: list && (building || index < list.length - 1) });
  for (const id of ["ask", "build", "restart", "skip", "go", "new", ...Object.keys(usable)]) {
    $(id).setAttribute("aria-disabled", busy || (id in usable && !usable[id]));
  }
}

function step(by) {
  if (!guesses || busy) return;
  if (!building) guesses.index = Math.max(0, Math.min(guesses.list.length - 1, guesses.index + by));
  building = false;
  showChoice();
}

function startBuilding() {
  built ??= structuredClone(game.state);
  building = true;
  const colour = () => Number($("colours").querySelector(":checked").value);
  const button = (text, label, edit) => {
    const node = element("button", { onclick: () => busy || (edit(), showChoice()) }, text);
    node.setAttribute("aria-label", label);
    return node;
  };
  $("edits").replaceChildren(
    ...built.map((pile, n) =>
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

function ask() {
  if ((asksNext = busy)) return;
  attempt(async () => {
    const utterance = field.value;
    const { guesses: list } = await change("guesses", { utterance });
    if (utterance !== field.value) return;
    if (!list.length) return startBuilding(), "It has no guess. Build what you meant.";
    [guesses, building, asksNext] = [{ list, index: 0 }, false, false];
    if (matchMedia("(pointer: coarse)").matches) field.blur(); // A phone's keyboard would cover the guess.
  }, "Guessing");
}

function verdict(before) {
  const progress = game.level > before.level ? "Level complete! " : game.puzzle > before.puzzle ? "Solved! " : "";
  if (game.lately.at(-1)) return `${progress}Its first guess was right.`;
  if (game.recalled === 1) return `${progress}It learned that: it would now guess it first.`;
  if (game.recalled) return `${progress}That would now be its guess number ${game.recalled}. It may need more examples.`;
  return `${progress}Your turn is saved, but this learner has not learned it, and would not offer it. Try a simpler move.`;
}

function confirmChoice() {
  if (!chosen()) return;
  attempt(async () => {
    const [before, turn] = [game, { utterance: field.value, target: chosen() }];
    field.value = ""; // What is typed from now on is the next instruction.
    field.focus({ preventScroll: true });
    try {
      const after = await change("turns", turn);
      [built, building] = [null, false];
      show(after);
      return verdict(before);
    } catch (error) {
      if (error.status === 409) {
        // An earlier try may have been saved, with only its reply lost.
        show(await call(`/${game.id}`));
        const { utterance, target } = game.history.at(-1) ?? {};
        const isOurs = same([utterance?.trim(), target], [turn.utterance.trim(), turn.target]);
        if (isOurs && game.turns === before.turns + 1) return "That turn was already saved. It was not saved twice.";
        error = { advice: "Your turn was not saved, because this game changed in another tab. Here it is now." };
      } else if (!error.status && game) {
        error.advice = "The server cannot be reached, so this turn may not be saved. Confirm it again: it is never saved twice.";
      }
      if (game?.id === before.id && !field.value) field.value = turn.utterance;
      else guesses = null;
      throw error;
    }
  }, "Learning");
}

function showDoor(title, text, actions = []) {
  $("door-title").textContent = title;
  $("door-text").textContent = text;
  for (const each of $("door-actions").children) each.hidden = !actions.includes(each.id);
  $("door-actions").hidden = !actions.length;
  showOnly("door");
}

function leave() {
  visit.abort();
  [visit, game, asksNext, playsOn] = [new AbortController(), null, false, false];
  setBusy(false);
  say("");
}

// Shows the game with this name, or else a new one.
async function open(id, record = "replaceState") {
  leave();
  const { signal } = visit;
  showDoor("Opening the game…", "Its learner may have to learn its turns again.");
  try {
    const opened = await (id ? call(`/${encodeURIComponent(id)}`) : call("", {}));
    if (!id) history[record](null, "", `#${opened.id}`);
    show(opened);
    field.focus({ preventScroll: true });
  } catch (error) {
    if (signal.aborted) return;
    $("rescue").href = `api/games/${encodeURIComponent(id)}/session.jsonl`;
    const actions = id && error.status === 400 ? ["rescue", "start"] : error.status === 404 ? ["start"] : ["retry"];
    showDoor("This game cannot be opened", sentence(error.message), actions);
  }
}

function navigate() {
  const [id, last] = [location.hash.slice(1), lastGame()];
  if (id || !last) return open(id);
  leave();
  Object.assign($("resume"), { href: `#${last.id}`, textContent: "Resume your game" });
  showDoor("Welcome back", `Your last game has ${count(last.turns, "turn")}.`, ["resume", "start"]);
}

// After a click with a mouse, the keys go on working as they do in the field.
function onPress(id, action, { repeatable = false } = {}) {
  $(id).onclick = (event) => {
    if (event.detail > 1 && !repeatable) return;
    if (event.detail && matchMedia("(pointer: fine)").matches) field.focus({ preventScroll: true });
    if ($(id).getAttribute("aria-disabled") !== "true") action();
  };
}

const send = (action, body, done) => attempt(async () => (show(await change(action, body)), done));

$("colours").append(
  ...COLOURS.map((name, value) => {
    const radio = element("input", { type: "radio", name: "colour", value, checked: !value });
    radio.setAttribute("aria-label", name);
    return element("label", {}, radio, block(value));
  }),
);
$("say").onsubmit = (event) => {
  event.preventDefault();
  if (composing) return;
  if (busy) asksNext = Boolean(field.value);
  else if (chosen()) confirmChoice();
  else ask();
};
field.addEventListener("compositionstart", () => (composing = true));
field.addEventListener("compositionend", () => (composing = false));
field.oninput = () => {
  [guesses, asksNext] = [null, false];
  showChoice();
};
document.onkeydown = (event) => {
  // Safari ends a composition before its last key arrives, and marks that key only by its code.
  const isComposing = event.isComposing || event.keyCode === 229;
  if (event.key === "Enter" && (event.repeat || isComposing)) event.preventDefault();
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || !guesses || isComposing || event.target.matches("select, [type=radio], .scroll")) return;
  event.preventDefault();
  step(by);
};
onPress("ask", () => (field.focus({ preventScroll: true }), ask()));
onPress("previous", () => step(-1), { repeatable: true });
onPress("next", () => step(1), { repeatable: true });
onPress("confirm", confirmChoice);
onPress("confirm-built", confirmChoice);
onPress("build", () => {
  if (building) return (building = false), showChoice();
  startBuilding();
  if (document.activeElement === $("build")) $("edits").querySelector("button").focus({ preventScroll: true });
});
onPress("undo", () => send("undo", {}, "That turn is undone, and the learner has forgotten it. Redo brings it back."));
onPress("redo", () => send("redo", {}, "That turn is back."));
onPress("restart", () => send("puzzle", { puzzle: game.puzzle }));
onPress("skip", () => send("puzzle", { puzzle: game.puzzle + 1 }));
onPress("go", () => send("puzzle", { puzzle: $("level").value * game.puzzles_in_a_level }));
onPress("play-on", () => ((playsOn = true), show(game), field.focus()));
onPress("retry", navigate);
onPress("start", () => open("", "pushState"));
onPress("new", () =>
  attempt(async () => {
    const made = await call("", { learner: $("learner").value });
    history.pushState(null, "", `#${made.id}`);
    show(made);
    field.focus();
    return "This is a new game. Your browser’s Back button returns to the last one.";
  }),
);
window.onhashchange = navigate;
navigate();
