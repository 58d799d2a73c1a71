// What the page says of a confirmed turn. It claims only what the turns so far have shown.

const KEEPS_MISSING = 3;
const IS_FAILING = 6;

// The blocks that must be taken off or put on to reach the goal.
function distance(state, goal) {
  return state.reduce((total, pile, n) => {
    const differs = pile.findIndex((colour, level) => colour !== goal[n][level]);
    return total + pile.length + goal[n].length - 2 * (differs < 0 ? pile.length : differs);
  }, 0);
}

function progress(before, after) {
  if (after.puzzle === before.puzzle) return "";
  if (after.level === before.level) return "Solved! ";
  const [solved, all] = [after.solved_by_level[before.level], after.puzzles_in_a_level];
  return solved >= all ? "Level complete! " : `Solved! That ends level ${before.level + 1}, where you solved ${solved} of ${all}. `;
}

function learning(after) {
  const [place, change] = after.task === "blocks" ? ["board", "move"] : ["state", "change"];
  if (after.has_learned) return `It learned that: its first guess has been right on several new ${place}s in a row.`;
  if (after.is_unreliable && after.misses < KEEPS_MISSING) return `It is unreliable on this instruction: right in ${after.right_uses} of ${after.uses} uses. Try a simpler one.`;
  if (after.lately.at(-1)) return "Its first guess was right.";
  if (after.is_withdrawn) return "It had not learned that instruction after all. This turn is saved.";
  const why = after.expressible === false ? " This result was not among the edits that it considered." : "";
  if (after.misses >= KEEPS_MISSING) return `It has missed this instruction ${after.misses} times in a row.${why || " Try a simpler one."}`;
  if (after.all_misses >= IS_FAILING) return `It is failing: it has missed ${after.all_misses} turns in a row.${why || ` Keep to one wording, or try a simpler ${change}.`}`;
  if (why) return `Saved.${why}`;
  if (after.recalled) return `Saved. Try it on another ${place} to see whether it sticks.`;
  return `Saved, but this learner has not learned it, and would not offer it. Try a simpler ${change}.`;
}

export function verdict(before, after) {
  // Where a goal takes several moves, the way to it may lead further off at first.
  const isDirect = after.goal && after.puzzle === before.puzzle && after.moves === 1;
  const strays = isDirect && distance(after.state, after.goal) > distance(before.state, after.goal);
  const way = after.is_out_of_reach ? "The goal is now out of reach" : strays && "That led away from the goal";
  return progress(before, after) + learning(after) + (way ? ` ${way}: Restart keeps the lesson, and Undo takes back a slip.` : "");
}
