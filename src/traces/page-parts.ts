/** What the parts of the report's page share. */
import { html } from 'hono/html'
import { printable } from '../util/terminal.js'

/** Someone else's text, which cannot reorder what stands around it. */
export function text(value: unknown) {
  return html`<bdi>${printable(value)}</bdi>`
}

export function renderMore(number: number, command = 'railtrace report --json') {
  return (
    number > 0 &&
    html`<p class="muted">and ${format(number)} more: <code>${command}</code> lists them all</p>`
  )
}

export function format(number: number): string {
  return number.toLocaleString('en')
}
