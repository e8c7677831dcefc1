/** Without `alt=sse`, a stream is one JSON array. Each item becomes an event, whose comment has the text that it came in. */
import { StringDecoder } from 'node:string_decoder'
import { parseEvent, splitEvents } from '../../events.js'
import type { Framing } from '../../protocol.js'

const SIGN = /["\\{}]/g

export const arrayStream: Framing = {
  type: 'application/json',

  async *toEvents(body, meter) {
    const decoder = new StringDecoder()
    let [open, depth, inString, skips] = ['', 0, false, 0]
    for await (const bytes of body) {
      meter.read(bytes.length)
      const [text, events, before] = [decoder.write(bytes), [] as string[], open.length]
      let done = 0
      for (const { index, 0: sign } of text.matchAll(SIGN)) {
        if (index < skips) continue
        if (sign === '\\') skips = index + 2
        else if (sign === '"') inString = !inString
        else if (!inString && (depth += sign === '{' ? 1 : -1) === 0) {
          events.push(toEvent(open + text.slice(done, (done = index + 1))))
          open = ''
        }
      }
      open += text.slice(done)
      skips = Math.max(0, skips - text.length)
      meter.hold(open.length - before)
      if (events.length > 0) yield events
    }
    // Half an item cannot be checked, and is left out.
    if (/^\s*(?:\[\s*)?\]\s*$/.test(open)) yield [`: ${JSON.stringify(open)}\n\n`]
  },

  fromEvents() {
    let [isOpen, hasLeft] = [false, false]
    function write(raw: string): string {
      const came: string | undefined = raw.startsWith(': "')
        ? JSON.parse(raw.slice(2, raw.indexOf('\n')))
        : undefined
      const item = came ?? (parseEvent(raw).data ? raw.slice(raw.indexOf('{')).trimEnd() : '')
      if (!item.includes('{')) return isOpen || !hasLeft ? close(item) : ''
      // An item from a further request, or from railtrace, needs a comma to join the items that have been sent.
      const joint = /^[\s[,]*/.exec(item)?.[0] ?? ''
      const fits = joint.includes(hasLeft ? ',' : '[')
      const text = fits ? item : (hasLeft ? ',' : '[') + item.slice(joint.length)
      isOpen = hasLeft = true
      return text
    }
    function close(text: string): string {
      if (text) [isOpen, hasLeft] = [false, true]
      return text
    }
    return (events) =>
      events === undefined ? close(isOpen ? ']' : '') : splitEvents(events).map(write).join('')
  },
}

function toEvent(raw: string): string {
  const json = raw.slice(raw.indexOf('{')).replace(/[\r\n]/g, '')
  return `: ${JSON.stringify(raw)}\ndata: ${json}\n\n`
}
