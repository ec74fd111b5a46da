/** The box beside the pointer. */

import { byId, fill, styled } from "#dom";

/** @import {Child} from "#dom" */

/**
 * @param {MouseEvent} event
 * @param {Child[]} content nothing hides it
 */
export function showTooltip(event, ...content) {
  const box = fill(byId("tooltip"), ...content);
  box.hidden = !content.length;
  styled(box, { left: "0", top: "0" });
  const flipped = event.clientY + 18 + box.offsetHeight > innerHeight;
  styled(box, {
    left: `${Math.max(Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 8), 0)}px`,
    top: `${flipped ? event.clientY - box.offsetHeight - 10 : event.clientY + 18}px`,
  });
}

export const hideTooltip = () => (byId("tooltip").hidden = true);
