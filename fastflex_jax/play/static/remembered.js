// The games that this browser has played, the latest first. Some browsers refuse storage.

const KEY = `fastflex ${location.pathname}`;
const MOST = 50;

export function rememberedGames() {
  try {
    // Earlier releases stored one game, and not a list.
    return [JSON.parse(localStorage.getItem(KEY)) ?? []].flat();
  } catch {
    return [];
  }
}

export function remember({ id, turns, learner, history }) {
  const known = rememberedGames();
  const others = known.filter((each) => each.id !== id);
  if (!turns && others.length === known.length) return;
  try {
    const latest = { id, turns, learner, said: history.at(-1)?.utterance.slice(0, 60), time: Date.now() };
    localStorage.setItem(KEY, JSON.stringify([latest, ...others].slice(0, MOST)));
  } catch {
    // The game's own address still leads back to it.
  }
}
