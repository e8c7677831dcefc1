/** The style sheet of the report's page. */
export const STYLE = `
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1c2230; --muted: #626b7d; --rule: #e2e5eb;
  --block: #c4342d; --transform: #96610a; --error: #8a3cb8; --allow: #23794a }
@media screen and (prefers-color-scheme: dark) { :root { --page: #13161c; --card: #1c2029; --text: #e7e9ee; --muted: #9aa3b4; --rule: #303644;
  --block: #f47d75; --transform: #e3b04b; --error: #c995ec; --allow: #63c58d } }
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums }
main { max-width: 1040px; margin: auto; padding: 24px 16px 48px; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px }
h2 { margin: 0 0 12px; font-size: 17px }
h3 { margin: 14px 0 6px; font-size: 15px }
bdi { white-space: pre-wrap }
p { margin: 8px 0 }
small, .muted { color: var(--muted); font-weight: 400 }
code { font-size: 13px }
.block, .denied { color: var(--block) } .transform, .ask { color: var(--transform) } .error { color: var(--error) } .allow, .approved { color: var(--allow) }
.card { margin-top: 14px; padding: 16px; border: 1px solid var(--rule); border-radius: 10px; background: var(--card) }
.warning { border-color: var(--transform) }
.figures { display: grid; grid-template-columns: repeat(3, 1fr); column-gap: 14px }
.figures b { display: block; font-size: 28px; line-height: 1.2 }
.figures small { white-space: nowrap }
.would { color: var(--muted); font-style: italic }
a { color: inherit }
.chart { display: flex; align-items: end; gap: 3px; border-bottom: 1px solid var(--rule) }
u { display: block; background: var(--block); print-color-adjust: exact; -webkit-print-color-adjust: exact }
u.broken { background: var(--error) }
u.errors { background: repeating-linear-gradient(135deg, var(--error) 0 3px, var(--card) 3px 5px) }
.timeline { height: 140px; margin-bottom: 42px; padding-top: 20px }
.timeline i { position: relative; display: flex; align-items: end; flex: 1; max-width: 64px; height: 100%; font-style: normal }
.bar { position: relative; display: flex; flex-direction: column; flex: 1 }
.bar small { position: absolute; bottom: 100%; left: 50%; translate: -50%; font-size: 11px; white-space: nowrap }
time { position: absolute; top: 100%; left: 0; padding: 3px 0 0 3px; border-left: 1px solid var(--muted); color: var(--muted); font-size: 12px; line-height: 1.3; white-space: nowrap }
.legend { margin: 0; font-size: 13px }
.legend u { display: inline-block; width: 11px; height: 11px }
.legend u + u { margin-left: 12px }
table { width: 100%; border-collapse: collapse }
th, td { padding: 7px 10px; text-align: right }
td { white-space: nowrap }
thead th { color: var(--muted); font-size: 13px; font-weight: 500; overflow-wrap: normal }
th:first-child { padding-left: 0; text-align: left }
tbody tr, details, .line { border-top: 1px solid var(--rule) }
.trend { height: 24px; gap: 1px }
.trend span { display: flex; flex-direction: column; justify-content: end; flex: 1; height: 100% }
td:has(.trend) { width: 30%; white-space: normal; line-height: 1.2; text-align: left; overflow-wrap: normal }
td:has(.name) { min-width: 9em; white-space: normal }
td .would { white-space: normal; overflow-wrap: normal }
.monitor u:not(.broken) { background: var(--muted) }
tbody th { min-width: 9em }
tbody th small { white-space: nowrap }
.sample { display: flex; flex-wrap: wrap; align-items: baseline; column-gap: 14px; padding: 6px 0; border-top: 1px solid var(--rule) }
.events { margin: 0 0 12px; padding-left: 22px }
.gap { margin: 0 0 12px 20px; font-style: italic }
summary, .line { display: flex; align-items: baseline; gap: 10px; padding: 8px 0 }
summary > :last-child, .line > :last-child { margin-left: auto }
summary > :last-child { flex: none; white-space: nowrap }
summary { cursor: pointer }
summary::before { content: '+'; width: 1ch; color: var(--muted) }
[open] > summary::before { content: '−' }
.turn { margin: 0 0 12px 4px; padding-left: 14px; border-left: 2px solid var(--rule) }
.turn ul { margin: 2px 0 0; padding: 0; font-size: 13px }
.turn li { display: grid; grid-template-columns: 100px 200px 130px 80px 1fr; column-gap: 8px }
@media (max-width: 760px) {
  .figures { grid-template-columns: 1fr 1fr }
  .bar small:not(.peak), time.wide, thead, .reason:empty { display: none }
  tbody tr { display: grid; grid-template-columns: repeat(3, 1fr); column-gap: 8px; padding: 8px 0 }
  th, td { padding: 2px 0; text-align: left; white-space: normal; overflow-wrap: normal }
  tbody th, .name { overflow-wrap: anywhere }
  td:has(.trend) { width: auto }
  td:empty { display: none }
  tbody th, td:has(.trend, .name), .reason { grid-column: 1 / -1 }
  td:has(.trend, .would, .into)::after { display: none }
  td[data-label]::after { content: ' ' attr(data-label); color: var(--muted); font-size: 12px }
  .turn li { grid-template-columns: 76px minmax(70px, 1fr) auto 58px }
  .reason { padding-left: 14px }
}
@media print {
  :root { color-scheme: light }
  body { background: none }
  .card, tr, .turn { break-inside: avoid }
  details::details-content { content-visibility: visible }
}`
