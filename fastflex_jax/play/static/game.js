// The page holds no truth of its own: each change goes to the server, which answers with the game.

import { remember, rememberedGames } from "./remembered.js";
import { verdict } from "./verdicts.js";
import { $, COLOURS, block, chance, count, directionOf, draw, drawText, element } from "./views.js";
import { showEnding, showExamples, showOwnStates, showPuzzle, showRanked, showRecord, showWhy } from "./views.js";

const HIGHEST = 8;
const UNSURE = 0.5;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const capital = (text) => `${text[0].toUpperCase()}${text.slice(1)}`;
const sentence = (text) => `${capital(text.replace(/^the target/, "your result"))}.`;
const field = $("utterance");

let game = null;
let guesses = null; // {list, index}, for the text that is in the field.
let built = null; // A hand-built state. It is kept until the board changes.
let building = false;
let draft = null; // {base, utterance}: the text that the editor opened with, and the instruction then.
let work = null; // The last result that the player edited, until a turn is confirmed.
const queued = []; // Presses of Undo and Redo that wait for the request before them.
let meansNoChange = false; // Whether the player has been asked about a result that changes nothing.
let meansEmpty = false; // The same, about an empty state.
let unanswered = null; // The last request that got no reply, which may still have been done.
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
    [asksNext, queued.length] = [false, 0]; // Their answers would replace this message.
    if (error.status === 409) await call(`/${game.id}`).then(showKeepingWork, () => {});
    const conflict = "This game changed in another tab, so that was not done. Here it is now.";
    if (!signal.aborted) say(error.advice ?? (error.status === 409 ? conflict : sentence(error.message)), true);
    $("message").scrollIntoView({ block: "nearest" });
  }
  clearInterval(waiting);
  if (signal.aborted) return;
  setBusy(false);
  if (queued.length) queued.shift()();
  else if (asksNext) ask();
}

function setBusy(value) {
  busy = value;
  $("play").setAttribute("aria-busy", busy);
  if (game) showChoice();
}

function showOnly(id) {
  for (const each of ["door", "ending", "play"]) $(each).hidden = each !== id;
  $("record").hidden = id === "door";
  const place = $(id === "ending" ? "ending" : "message-place");
  if ($("message").parentElement !== place) place.append($("message"));
}

function show(next) {
  if (!same([game?.id, game?.puzzle, game?.state], [next.id, next.puzzle, next.state])) [built, building] = [null, false];
  [game, guesses, meansNoChange] = [next, null, false];
  playsOn &&= game.finished;
  remember(game);
  showPuzzle(game);
  showRecord(game);
  showExamples(game, startExample);
  showOwnStates(game, (state) => send("puzzle", { state }, () => true));
  showChoice();
  showOnly(game.finished && !playsOn ? "ending" : "play");
  if ($("ending").hidden) return;
  showEnding(game);
  $("ending-title").focus();
}

// Another tab has changed the game. What was being built here stays open, if it suits the new board.
function showKeepingWork(next) {
  const mine = building && built;
  show(next);
  if (mine !== false && suits(mine)) openEditor(mine);
}

// The page handles JSON as text, which the server parses.
const isText = () => game.task !== "blocks";
const stateOf = (each) => each?.text ?? each?.state;
const chosen = () => (building ? built : stateOf(guesses?.list[guesses.index]));
const suits = (result) => isText() || result.length === game.state.length;
const dismiss = () => busy || say("");

function fit(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight + 2}px`;
}

function showChoice() {
  const { list, index } = guesses ?? {};
  const guess = building ? null : list?.[index];
  const likelihood = guess?.is_unknown ? "it does not know yet" : guess && chance(guess.probability);
  const title = building ? (isText() ? "Your result" : "Built by hand") : guess && `Guess ${index + 1} of ${list.length} (${likelihood})`;
  const remark = same(chosen(), game.goal) ? " · the goal" : guess && !guess.is_unknown && same(chosen(), stateOf(game)) ? " · no change" : "";
  $("caption").textContent = title ? `${title}${remark}` : "No guess yet";
  showWhy(guess);
  $("restore").hidden = work === null || !suits(work) || (building && same(built, work));
  $("guess").hidden = !title;
  if (title && isText()) drawText($("guess"), building ? { text: built } : list[index]);
  else if (title) draw($("guess"), chosen());
  showRanked(isText() && !building ? (list ?? []) : [], index, (n) => step(n - index));
  $("editor").hidden = !building;
  $("build").setAttribute("aria-pressed", building);
  const usable = { confirm: title, "confirm-built": title, wrong: list && !building, undo: game.history.length, redo: game.undone };
  Object.assign(usable, { previous: list && (building || index > 0), next: list && (building || index < list.length - 1) });
  for (const id of ["ask", "build", "restart", "skip", "go", "new", "use-state", "restore", ...Object.keys(usable)]) {
    $(id).setAttribute("aria-disabled", (busy && !["undo", "redo"].includes(id)) || (id in usable && !usable[id]));
  }
}

function step(by) {
  if (!guesses || busy) return;
  if (!building) guesses.index = Math.max(0, Math.min(guesses.list.length - 1, guesses.index + by));
  building = false;
  showChoice();
}

function startBuilding() {
  const base = isText() ? (chosen() ?? game.text) : game.state;
  if (isText() && !same(draft, { base, utterance: field.value })) built = null;
  openEditor(built ?? structuredClone(base), base);
}

function openEditor(result, base = result) {
  [built, building, draft] = [result, true, { base, utterance: field.value }];
  if (isText()) {
    Object.assign($("result"), { value: built, dir: directionOf(game.text) });
    return showChoice(), fit($("result")), $("result").focus();
  }
  const colour = () => Number($("colours").querySelector(":checked").value);
  const button = (text, label, edit) => {
    const node = element("button", { onclick: () => busy || (edit(), ([work, meansNoChange] = [built, false]), dismiss(), showChoice()) }, text);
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

// With no guess left, it opens the editor. Until it is taught that some words change nothing, that
// guess only shows that it does not know.
function offer(list) {
  for (const guess of list) guess.is_unknown = isText() && !game.knows_no_change && guess.text === game.text;
  [guesses, building] = [list.length ? { list, index: 0 } : null, false];
  if (!guesses) startBuilding();
  return Boolean(guesses);
}

function ask() {
  if ((asksNext = busy)) return;
  if (!field.value.trim()) return say("Type an instruction first, in any words. Then it will guess what you mean.", true);
  attempt(async () => {
    const utterance = field.value;
    const { guesses: list } = await change("guesses", { utterance });
    if (utterance !== field.value) return;
    asksNext = false;
    if (!offer(list)) return "It has no guess. Show it what you meant.";
    if (matchMedia("(pointer: coarse)").matches) field.blur(); // A phone's keyboard would cover the guess.
    if (list[0].is_unknown) return "It does not know yet what that means. Check its other guesses, or edit the result.";
    if (isText() && list[0].probability < UNSURE) return "It is unsure. Check its guesses, or edit the result.";
  }, "Guessing");
}

function confirmChoice() {
  if (chosen() == null || busy) return;
  if (!field.value.trim()) {
    field.focus();
    return say("Type the instruction that this result is for, and then confirm it.", true);
  }
  if (building && same(built, stateOf(game)) && !meansNoChange) {
    meansNoChange = true;
    say("You have changed nothing. Confirm again to teach it that this instruction does nothing.", true);
    return showMessage();
  }
  attempt(async () => {
    const [before, turn] = [game, { utterance: field.value, target: chosen() }];
    field.value = ""; // What is typed from now on is the next instruction.
    field.focus({ preventScroll: true });
    try {
      const after = await change("turns", turn);
      [built, building, work] = [null, false, null];
      show(after);
      return verdict(before, after);
    } catch (error) {
      if (error.status === 409) {
        // An earlier try may have been saved, with only its reply lost.
        const now = await call(`/${game.id}`);
        const { utterance, target, text } = now.history.at(-1) ?? {};
        const isOurs = same([utterance?.trim(), text ?? target], [turn.utterance.trim(), turn.target]);
        if (isOurs && now.turns === before.turns + 1) return (work = null), show(now), "That turn was already saved. It was not saved twice.";
        field.value ||= turn.utterance;
        showKeepingWork(now);
        error = { advice: "Your turn was not saved, because this game changed in another tab. Here it is now." };
      } else if (!error.status && game) {
        error.advice = "The server cannot be reached, so this turn may not be saved. Confirm it again: it is never saved twice.";
      }
      if (game?.id === before.id && !field.value) field.value = turn.utterance;
      else guesses = null;
      throw error;
    }
  }, "Learning").then(showMessage);
}

function rejectChoice() {
  const utterance = field.value;
  attempt(async () => {
    show(await change("rejections", { utterance, target: chosen() }));
    const { guesses: list } = await change("guesses", { utterance });
    if (utterance !== field.value) return "It knows that guess was wrong.";
    const next = offer(list) ? "Here is its next." : "It has run out of guesses, so show it what you meant in the editor.";
    return `It knows that guess was wrong. ${next}`;
  }, "Learning");
}

async function startExample(number, instruction) {
  if (busy) return;
  // A later puzzle with that state, so that a pasted state is left behind.
  await goTo(game.puzzle - (game.puzzle % game.states) + game.states + number);
  field.value = instruction;
  field.focus();
}

// On a small screen, the editor is far below the boards and the message.
function showMessage() {
  if ($("play").hidden) return;
  for (const id of ["boards", "message"]) $(id).scrollIntoView({ block: "nearest" });
}

function showDoor(title, text, actions = []) {
  $("door-title").textContent = title;
  $("door-text").textContent = text;
  for (const each of $("door-actions").children) each.hidden = !actions.includes(each.id);
  $("door-actions").hidden = !actions.length;
  $("earlier").hidden = true;
  showOnly("door");
}

function leave() {
  visit.abort();
  [visit, game, asksNext, playsOn, work, queued.length] = [new AbortController(), null, false, false, null, 0];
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
  const [id, [last, ...earlier]] = [location.hash.slice(1), rememberedGames()];
  if (id || !last) return open(id);
  leave();
  Object.assign($("resume"), { href: `#${last.id}`, textContent: "Resume your game" });
  const about = ({ learner, said }) => (learner ? `, with the ${learner} learner${said ? `, ending in “${said}”` : ""}` : "");
  showDoor("Welcome back", `Your last game has ${count(last.turns, "turn")}${about(last)}.`, ["resume", "start"]);
  const link = (each) => {
    const day = each.time ? `, last opened ${new Date(each.time).toLocaleString()}` : "";
    return element("a", { href: `#${each.id}` }, `An earlier game of ${count(each.turns, "turn")}${about(each)}${day}`);
  };
  $("earlier").replaceChildren(...earlier.map((each) => element("li", {}, link(each))));
  $("earlier").hidden = !earlier.length;
}

// After a click with a mouse, the keys go on working as they do in the field.
function onPress(id, action, { repeatable = false } = {}) {
  $(id).onclick = (event) => {
    if (event.detail > 1 && !repeatable) return;
    if (event.detail && matchMedia("(pointer: fine)").matches) field.focus({ preventScroll: true });
    if ($(id).getAttribute("aria-disabled") !== "true") action();
  };
}

// `isDone` tells whether a game shows the request's effect, and `done` gives what to say.
function send(action, body, isDone, done = () => "") {
  return attempt(async () => {
    const [before, request] = [game, [game.id, game.revision, action, body]];
    const isRetry = same(unanswered, request);
    try {
      unanswered = request;
      show(await change(action, body));
      unanswered = null;
      return done(before);
    } catch (error) {
      if (error.status) unanswered = null;
      if (error.status !== 409 || !isRetry) throw error;
      show(await call(`/${game.id}`));
      if (game.revision !== before.revision + 1 || !isDone(before)) throw error;
      return "That was already done, and only its reply was lost. It was not done twice.";
    }
  });
}

const goTo = (puzzle) => send("puzzle", { puzzle }, () => game.puzzle === puzzle);
const whereNow = (before) => (game.level === before.level ? "" : ` You are back in level ${game.level + 1}.`);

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
  else if (building && draft.utterance.trim() && draft.utterance !== field.value) ask();
  else if (chosen() != null) confirmChoice();
  else ask();
};
$("set-result").onsubmit = (event) => {
  event.preventDefault();
  if (!composing) confirmChoice();
};
$("set-state").onsubmit = async (event) => {
  event.preventDefault();
  if (composing || busy) return;
  if (!$("state").value.trim() && !meansEmpty) {
    meansEmpty = game.task === "text";
    return say(meansEmpty ? "The field is empty. Use it again to start from an empty state." : "Type or paste a state first.", true);
  }
  meansEmpty = false;
  const before = game.revision;
  await send("puzzle", { state: $("state").value }, () => true);
  if (game?.revision !== before) field.focus();
};
$("state").oninput = () => ((meansEmpty = false), dismiss(), fit($("state")));
for (const area of [$("state"), $("result")]) {
  area.onkeydown = (event) => {
    const isOneLine = game.task === "text" && !area.value.includes("\n") && matchMedia("(pointer: fine)").matches;
    if (event.key !== "Enter" || event.shiftKey || !(isOneLine || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!(event.repeat || event.isComposing || event.keyCode === 229)) area.form.requestSubmit();
  };
}
$("result").oninput = () => {
  [built, work, meansNoChange] = [$("result").value, $("result").value, false];
  dismiss();
  fit($("result"));
  showChoice();
};
document.addEventListener("compositionstart", () => (composing = true));
document.addEventListener("compositionend", () => (composing = false));
field.oninput = () => {
  [guesses, asksNext, meansNoChange] = [null, false, false];
  dismiss();
  showChoice();
};
document.onkeydown = (event) => {
  // Safari ends a composition before its last key arrives, and marks that key only by its code.
  const isComposing = event.isComposing || event.keyCode === 229;
  if (event.key === "Enter" && (event.repeat || isComposing)) event.preventDefault();
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || !guesses || building || isComposing || event.target.matches("select, textarea, [type=radio], .scroll")) return;
  event.preventDefault();
  step(by);
};
onPress("ask", () => (field.focus({ preventScroll: true }), ask()));
onPress("previous", () => step(-1), { repeatable: true });
onPress("next", () => step(1), { repeatable: true });
onPress("confirm", confirmChoice);
onPress("wrong", rejectChoice);
onPress("confirm-built", confirmChoice);
onPress("build", () => {
  if (building) return (building = false), showChoice();
  startBuilding();
  if (!isText() && document.activeElement === $("build")) $("edits").querySelector("button").focus({ preventScroll: true });
});
onPress("restore", () => openEditor(work));
// Every press counts, so one that comes during a request waits for it.
function onEveryPress(id, isPossible, action) {
  const run = () => (isPossible() ? action() : (queued.length = 0));
  $(id).onclick = (event) => {
    if (event.detail && matchMedia("(pointer: fine)").matches) field.focus({ preventScroll: true });
    if (busy) queued.push(run);
    else run();
  };
}
onEveryPress("undo", () => game.history.length, () => {
  const done = (before) => `That turn is undone, and forgotten. Redo brings it back.${whereNow(before)}`;
  send("undo", {}, (before) => game.undone > before.undone, done);
});
onEveryPress("redo", () => game.undone, () => {
  send("redo", {}, (before) => game.undone < before.undone, (before) => `That turn is back.${whereNow(before)}`);
});
onPress("restart", () => goTo(game.puzzle));
onPress("skip", () => goTo(game.puzzle + 1));
onPress("go", () => goTo($("level").value * game.puzzles_in_a_level));
onPress("play-on", () => ((playsOn = true), show(game), field.focus()));
onPress("retry", navigate);
onPress("start", () => open("", "pushState"));
onPress("new", () =>
  attempt(async () => {
    const made = await call("", { learner: $("learner").value });
    work = null;
    history.pushState(null, "", `#${made.id}`);
    show(made);
    field.focus();
    return "This is a new game. Your browser’s Back button returns to the last one.";
  }),
);
window.onhashchange = navigate;
navigate();
