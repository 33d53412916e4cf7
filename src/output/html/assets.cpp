// The style sheet and the script of the HTML report.
#include "parts.hpp"

namespace nvbandwidth::output::html {

// Worse is orange and better is blue, which every common kind of colour blindness tells apart, and each step
// is darker than the last.
const std::string_view styleSheet = R"css(
:root { color-scheme: light; --ink: #1c2430; --soft: #566173; --line: #d5dae2; --blue: #1f5fa8; --red: #9c2f00 }
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0 auto; padding: 24px; max-width: 1180px; background: #fff; color: var(--ink);
  font: 15px/1.45 system-ui, "Liberation Sans", sans-serif }
h1 { margin: 0; font-size: 24px }
h2 { margin: 28px 0 10px; padding-bottom: 4px; border-bottom: 1px solid var(--line); font-size: 18px }
h3 { margin: 26px 0 4px; font-size: 16px }
p { margin: 4px 0 }
p, li, h3, figcaption { overflow-wrap: anywhere }
a { color: var(--blue) }
summary { margin: 6px 0; color: var(--blue); cursor: pointer }
.soft { color: var(--soft); font-size: 13px }
.scroll { overflow-x: auto }

.banner { margin: 12px 0; padding: 10px 16px; border-left: 6px solid; border-radius: 4px }
.banner strong { font-size: 19px }
.banner p { color: var(--ink) }
.badge { padding: 1px 8px; border-radius: 9px; font-size: 12px; font-weight: 600; white-space: nowrap }
.good { background: #e1eefb; color: #14487f }
.note, .muted { background: #eceff3; color: #434d5c }
.warning { background: #fff0c2; color: #684a00 }
.bad { background: #ffe0cf; color: var(--red) }
.findings { margin: 0; padding: 0; list-style: none }
.findings li { margin: 10px 0 }
.fix { color: var(--soft) }

.list { border-collapse: collapse; font-size: 13px }
.list th, .list td { padding: 3px 18px 3px 0; border-bottom: 1px solid #e8ebf0; text-align: left; vertical-align: top }
.list th { color: var(--soft); font-weight: 600 }
.list .number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.list .id { font: 12px/19px ui-monospace, "DejaVu Sans Mono", monospace }
.list p { margin: 0 }

.articles, .figures { display: flex; flex-wrap: wrap; gap: 4px 36px; align-items: flex-start }
article { min-width: 0; max-width: 100% }
article:has(.dense) { width: 100% }
figure { margin: 8px 0; max-width: 100% }
figcaption { margin-bottom: 4px; font-size: 14px }
figure.large { width: 100%; content-visibility: auto; contain-intrinsic-size: auto 1100px auto 1000px }
.map { border-collapse: collapse; font-size: 12px; font-variant-numeric: tabular-nums }
.map th { padding: 1px 5px; color: var(--soft); font-weight: 400; white-space: nowrap }
.map tbody th { text-align: right }
.map .host { color: var(--ink); font-size: 12px }
.map .host span { display: inline-block; max-width: 150px; overflow: hidden; text-overflow: ellipsis;
  vertical-align: middle }
.map td { min-width: 56px; padding: 4px 6px; border: 1px solid #fff; text-align: right }
.map tbody, .map colgroup + colgroup { border: 2px solid #fff }
.map td:hover { outline: 2px solid var(--ink); outline-offset: -1px }
.dense td { width: 13px; min-width: 13px; height: 13px; padding: 0; border: 0; font-size: 0 }
.dense th { padding: 0; font-size: 8px; line-height: 1 }
.dense tbody th { padding-right: 4px }
.dense thead .host { padding-bottom: 4px; vertical-align: bottom }
.dense thead .host span { max-height: 110px; writing-mode: vertical-rl; transform: rotate(180deg) }
.dense tbody:only-of-type tr:only-child td { height: 30px }
.legend { display: flex; flex-wrap: wrap; gap: 4px 0; margin: 6px 0; font-size: 12px }
.legend span { padding: 2px 9px }
.legend .apart { margin-left: 12px }
.swatch { display: inline-block; width: 11px; height: 11px; margin-right: 5px }

.k0 { background: #e4e8ed }
.k1 { background: #c5ccd6 }
.k2 { background: #a6afbc }
.w1 { background: #fdd49e }
.w2 { background: #f79d45 }
.w3 { background: #e0701a }
.w4 { background: #a84403; color: #fff }
.w5 { background: #632500; color: #fff }
.b1 { background: #c2def5 }
.b2 { background: #88bde6 }
.b3 { background: #4f97d1 }
.b4 { background: #2468ab; color: #fff }
.b5 { background: #103f78; color: #fff }
.na { color: #77808f }
.none { background: repeating-linear-gradient(45deg, #fff 0 3px, #cfd5dd 3px 4.6px); color: var(--soft) }
.failed { background: #000; color: #fff; font-weight: 700 }

.chart { width: 540px; max-width: 100%; font-size: 11px }
.chart text { fill: var(--soft); text-anchor: middle }
.chart .start { text-anchor: start }
.chart .end { text-anchor: end }
.chart .grid { stroke: #dfe3e9 }
.chart .band { fill: #88bde6; opacity: .45 }
.chart .cache { fill: #fff0c2 }
.chart polyline { fill: none; stroke: var(--blue); stroke-width: 2; stroke-linejoin: round }
.chart circle { fill: var(--blue); stroke: transparent; stroke-width: 8 }
.chart line.mark { stroke: var(--red); stroke-dasharray: 4 3 }
.chart text.mark { fill: var(--red); font-weight: 600; stroke: #fff; stroke-width: 3; paint-order: stroke }

#tip { position: fixed; width: max-content; max-width: min(700px, 96vw); padding: 6px 10px; border-radius: 4px;
  background: var(--ink); color: #fff; font-size: 12px; white-space: pre-line; pointer-events: none }
#tip::first-line { font-size: 14px; font-weight: 700 }
)css";

// A cell holds only its figure. The rest of its tip comes from its headers and from its table's notes.
const std::string_view hoverScript = R"js(
const tip = document.getElementById("tip");

function describe(cell) {
  const table = cell.closest("table");
  const cells = [...cell.parentElement.querySelectorAll("td")];
  const row = cell.parentElement.querySelector("[scope=row]");
  const column = table.querySelectorAll("[scope=col]")[cells.indexOf(cell)];
  const note = table.dataset.notes.split("\n")[cell.dataset.n ?? 0];
  const [typical, nominal, ...words] = note.split(" ");
  const value = Number(cell.textContent);
  const lines = [Number.isNaN(value) ? cell.textContent : `${cell.textContent} ${table.dataset.unit}`];
  if (typical > 0) {
    const percent = 100 * (value / typical - 1);
    lines.push(`${Math.abs(percent).toFixed(1)}% ${percent < 0 ? "below" : "above"} the typical ${typical}`);
  }
  if (nominal > 0) lines.push(`${(100 * value / nominal).toFixed(0)}% of the nominal ${nominal} GB/s`);
  lines.push(words.join(" "), cell.dataset.soak);
  lines.push(`Row: ${row.title || row.textContent}`, `Column: ${column.title || column.textContent}`);
  return lines.filter(Boolean).join("\n");
}

document.addEventListener("mouseover", ({ target }) => {
  tip.hidden = !target.matches(".map td");
  if (tip.hidden) return;
  tip.textContent = describe(target);
  const box = target.getBoundingClientRect();
  const fitsBelow = box.bottom + tip.offsetHeight + 12 < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(box.right + 6, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${fitsBelow ? box.bottom + 6 : box.top - tip.offsetHeight - 6}px`;
});
)js";

}  // namespace nvbandwidth::output::html
