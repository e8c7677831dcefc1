/** What a tool call does, as far as its names show. */
import { type Json, parseJson } from '../../util/json.js'

/** A string or a number among a call's arguments. */
export interface Argument {
  readonly text: string
  /** Its key in lower case, with `_` between words. An item of a list has the key of the list. */
  readonly key: string
  /** The keys that lead to it, as they are written, from the outermost on. */
  readonly path: readonly string[]
  readonly isNumber: boolean
  /** Set if it is a key itself. */
  readonly isKey?: boolean
}

const words = (list: string) => new RegExp(`(?:^|_)(?:${list.replaceAll(' ', '|')})(?:e?s)?(?:_|$)`)

const SENDER = words(
  'send\\w* post reply forward comment notify publish tweet sms invite share upload submit webhook subscribe call',
)
const MESSENGER = words('e?mail gmail message slack chat issue pull_request review')
const READER = words('get list search find read query lookup fetch grep glob ls')
const WRITER = words(
  'write\\w* edit\\w* multiedit patch replace save append insert commit plan todo\\w* note think memory',
)
const RUNNER = words(
  'bash sh shell powershell terminal exec execute run command cmd python repl interpreter eval evaluate stdin',
)
const OPENER = words(
  'fetch\\w* get open read brows\\w+ navigate visit scrape crawl extract download view load http request web\\w* page goto url screenshot',
)
/** A tool that calls other tools has the real tool's name under this key. */
const TOOL_KEY = /^tool(?:_name)?$/

const MAX_KEYS = 8

function toWords(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])|[^a-zA-Z\d]+/g, '_').toLowerCase()
}

export function readCall(tool: string, json: Json) {
  const all = listArguments(json)
  const inner = all.find(
    ({ key, path, isKey }) => !isKey && path.length === 1 && TOOL_KEY.test(key),
  )
  const name = toWords(inner && /tool/i.test(tool) ? inner.text : tool)
  const reads = READER.test(name)
  const sends = SENDER.test(name) || (MESSENGER.test(name) && !reads)
  const opens = OPENER.test(name) && !sends
  return { all, reads, sends, opens, writes: WRITER.test(name) && !sends, runs: RUNNER.test(name) }
}

export type Call = ReturnType<typeof readCall>

/** JSON in a string is read too. */
export function listArguments(json: Json): Argument[] {
  const all: Argument[] = []
  const open = [{ value: json, key: '', path: [] as string[] }]
  for (const { value, key, path } of open) {
    const isJson = typeof value === 'string' && /^\s*[[{]/.test(value)
    const inner = (isJson && parseJson(value)) || value
    if (Array.isArray(inner)) for (const item of inner) open.push({ value: item, key, path })
    else if (typeof inner === 'object')
      for (const own in inner) {
        all.push({ text: own, key, path, isNumber: false, isKey: true })
        const ownPath = path.length < MAX_KEYS ? [...path, own] : path
        open.push({ value: inner[own], key: toWords(own.slice(-64)), path: ownPath })
      }
    else if (typeof inner === 'string' || typeof inner === 'number')
      all.push({ text: String(inner), key, path, isNumber: typeof inner === 'number' })
  }
  return all
}
