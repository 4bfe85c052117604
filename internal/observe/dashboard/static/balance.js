// A bucket's balance: one gauge for each of its limits.

import { byId, element, liveList, setFill, setText } from "./dom.js";
import { dotted, duration, exact } from "./format.js";

/** @import { BucketLimit } from "./api.js" */
/** @import { Row } from "./dom.js" */

const showGauges = liveList(byId("bucket-limits"), ({ position }) => String(position), createGauge);

/** @param {BucketLimit[]} limits */
export function showBalance(limits) {
  // A limit's name matters only beside another.
  showGauges(limits.map((limit, position) => ({ ...limit, position, name: limits.length > 1 ? limit.name : "" })));
}

/** @returns {Row<BucketLimit & {position: number}>} */
function createGauge() {
  const left = element("b", "figure");
  const outOf = element("span");
  const refill = element("span", "faint");
  const bar = element("span", "bar");
  return {
    root: element("li", "", element("p", "", left, " ", outOf), refill, bar),
    update({ name, capacity, remaining, reset_after_ms: wait, kind, used = 0, credit = 0 }) {
      setText(left, exact(remaining));
      left.classList.toggle("refused", remaining <= 0);
      setText(outOf, `of ${exact(capacity)} ${kind === "in_flight" ? "slots free" : "tokens left"}`);
      const refills = kind === "calendar" ? "the next period begins" : "full";
      const credited = credit > 0 || used > capacity ? `${exact(used)} used, ${exact(credit)} in credit` : remaining > capacity && "in credit";
      const states = [remaining < 0 && (kind === "calendar" ? "overspent" : "in debt"), credited, wait > 0 ? `${refills} in ${duration(wait)}` : "full"];
      setText(refill, dotted(kind === "in_flight" ? [`${exact(capacity - remaining)} in flight`] : [name, ...states]));
      setFill(bar, remaining / capacity);
    },
  };
}
