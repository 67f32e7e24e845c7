// What surrounds a conversation: the address, the menu of a narrow window, and the scroll position.

import { isDialogOpen } from "./dialog.js";
import { byId } from "./dom.js";
import { change, state } from "./state.js";

const NEAR_PIXELS = 40;

/** The address says what is open, so reloading and going back both work. */
export function setAddress(parameters, method = "pushState") {
  const address = new URL(location);
  address.search = new URLSearchParams(parameters);
  if (address.href !== location.href) history[method](null, "", address);
}

export function openMenu() {
  change({ menuOpen: true });
  byId("new").focus();
}

export function closeMenu() {
  change({ menuOpen: false });
  byId("menu").focus();
}

/** Listen with this before the question box does, as Escape would otherwise stop a run too. */
export function closeMenuOnEscape(event) {
  if (event.key !== "Escape" || !state.menuOpen || isDialogOpen()) return;
  event.preventDefault();
  closeMenu();
}

export function showEnd() {
  const scroll = byId("scroll");
  scroll.scrollTop = scroll.scrollHeight;
}

/** Call `draw`. The view follows an answer as it grows, until the reader scrolls away. */
export function keepingEnd(draw) {
  const scroll = byId("scroll");
  const before = scroll.scrollHeight - scroll.clientHeight;
  const wasAtEnd = before - scroll.scrollTop < NEAR_PIXELS;
  draw();
  if (wasAtEnd && scroll.scrollHeight - scroll.clientHeight !== before) showEnd();
}
