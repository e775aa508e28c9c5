// The game in plain words, up to the tick on show. It follows the newest line until the reader
// scrolls back or opens a fold, and from then on keeps the reader's place.

const MOST_LINES = 500; // older ones leave the page, and come back on seeking to them
const FADED_PIXELS = 12; // at the top of the feed

class Feed {
  #list = $("feed");
  #game;
  #told = []; // the events that get a line
  #shown = 0;
  #items = new WeakMap(); // by event, so that a fold stays open across a seek
  #followedTo = 0; // where following last scrolled to; Infinity once the reader has taken over
  #picked = null; // the line that the reader has gone to; followed in place of the newest line

  constructor() {
    this.#list.onscroll = () => this.#following || this.#letGo();
    this.#list.onclick = ({ target }) => target.closest("summary") && this.#letGo();
    new ResizeObserver(() => this.#following && this.#follow()).observe(this.#list);
  }

  load(game) {
    if (game !== this.#game) {
      this.#list.replaceChildren();
      this.#items = new WeakMap();
      this.#shown = 0;
    }
    this.#game = game;
    const refusals = new Set(); // a cog's first in each beat is enough
    this.#told = game.events.filter((event) => {
      if (event.k !== "blocked") return Object.hasOwn(LINES, event.k);
      const key = `${game.beatOf(event.t)} ${event.seat}`;
      return event.why === "restraint" && !refusals.has(key) && refusals.add(key);
    });
    const hasNotes = (event) => event.k === "order" && asides(event).some(Boolean);
    $("notes-choice").hidden = !game.review.length && !game.events.some(hasNotes);
  }

  draw(tick, jumped) {
    const list = this.#list;
    const due = this.#told.findLastIndex((event) => event.t <= tick) + 1;
    if (due === this.#shown && !jumped) return;
    const following = jumped || this.#following;
    const afresh = due < this.#shown;
    if (afresh) list.replaceChildren();
    const fresh = this.#told.slice(Math.max(afresh ? 0 : this.#shown, due - MOST_LINES), due);
    list.append(...fresh.flatMap((event) => this.#itemsOf(event)));
    while (list.children.length > MOST_LINES) list.firstChild.remove();
    this.#shown = due;
    this.#picked = null;
    if (following) this.#follow();
  }

  showNotes(wanted) {
    const following = this.#following;
    const top = this.#list.scrollTop + FADED_PIXELS; // a sliver of a line is not the reader's place
    const place = [...this.#list.children].find((item) => item.offsetTop + item.offsetHeight > top);
    const above = place ? place.offsetTop - this.#list.scrollTop : 0;
    this.#list.classList.toggle("with-notes", wanted);
    if (following) this.#follow();
    else this.#list.scrollTop = place.offsetTop - Math.max(above, 20 - place.offsetHeight);
  }

  /** Brings an event's line into view and gives it the focus, so that Tab leads on from there. */
  pick(event) {
    this.#picked = this.#itemsOf(event).at(-1);
    this.#picked.tabIndex = -1;
    this.#picked.focus({ preventScroll: true });
    this.reveal();
  }

  /** Scrolls the feed, the page and any page that frames it to the line that was picked. */
  reveal() {
    if (!this.#picked) return;
    this.#follow();
    $("story").scrollIntoView({ block: "nearest" });
  }

  #itemsOf(event) {
    if (!this.#items.has(event)) {
      const heading = event.k === "order" && event.seat === 0 ? [html("li", { class: "beat" }, `Beat ${event.beat}`)] : [];
      this.#items.set(event, [...heading, LINES[event.k](event, this.#game)]);
    }
    return this.#items.get(event);
  }

  /** A resize can leave the newest line out of sight, but only the reader scrolls back. */
  get #following() {
    const { scrollTop, scrollHeight, clientHeight } = this.#list;
    return scrollTop >= this.#followedTo - 1 || scrollHeight - scrollTop - clientHeight < 20;
  }

  #follow() {
    this.#list.style.overflowAnchor = "none"; // or the browser's own scrolling would seem the reader's
    this.#list.scrollTop = this.#picked ? this.#placeOf(this.#picked) : this.#list.scrollHeight;
    this.#followedTo = this.#list.scrollTop;
  }

  /** The scroll that shows a line of the latest beat, from its start, and as much of that beat as fits. */
  #placeOf({ offsetTop, offsetHeight }) {
    const heading = [...this.#list.querySelectorAll(".beat")].at(-1);
    const toItsEnd = offsetTop + offsetHeight - this.#list.clientHeight;
    return Math.max(heading.offsetTop, Math.min(toItsEnd, offsetTop - FADED_PIXELS));
  }

  #letGo() {
    this.#list.style.overflowAnchor = "auto";
    this.#followedTo = Infinity;
  }
}
