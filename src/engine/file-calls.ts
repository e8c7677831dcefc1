/** Which file a tool call reads or writes. A withheld value goes back into the file that it was read from, and nowhere else. */
import { posix } from 'node:path'
import type { ToolCall } from '../content/messages.js'
import type { Hidden, Vault } from '../content/vault.js'
import { readWhole } from '../detectors/targets.js'
import { isRecord, type Json, parseJson } from '../util/json.js'

const PATH_KEY = /(?:paths?|files?|file_?names?|dest(?:ination)?|^uri)$/i
/** With another one of these, the same path names another file. */
const PLACE_KEY = /^(?:owner|repo(?:sitory)?|bucket|project(?:_?id)?|container|host)$/i
const COMMAND_KEY = /^(?:command|cmd|script)s?$/i
const PATCH_KEY = /^(?:patch|diff|input)/i
const CONTENT_KEY = /content|text|^(?:old|new)/i
/** Tools that run what they are given, or hand it to someone. */
const NO_WRITER =
  /bash|shell|exec|terminal|command|(?:^|_)run|send|mail|post(?!gres)|upload|comment|review|share|publish|message|http|fetch/i
/** A command that prints one file, and does nothing else. */
const PRINTS =
  /^(?:(?:ba|z)?sh -l?c )?(?:(?:cat|nl|head|tail)(?: -\w+| \d+)*|sed -n ['"]?[\d,$]+p['"]?) ['"]?([\w./~-]+)['"]?$/
const SECTION = /^(?=\*\*\* (?:\w+ File|Move to): )/m
const SECTION_HEADER = /^\*\*\* (?:\w+ File|Move to): (.+)/
const DIFF_HEADER = /^(?:\+\+\+ (?:b\/)?|(?:rename|copy) to )([^\t\r\n]+)/gm

/** A string among a call's arguments, with the paths that stand beside it or above it. */
interface Argument {
  readonly key: string
  readonly text: string
  readonly paths: readonly string[]
}

/** The file that a call is about, if it is about only one. */
export function findFile(call: ToolCall): string | undefined {
  const { all, place } = readCall(call)
  const command = all.filter(({ key }) => COMMAND_KEY.test(key)).map(({ text }) => text)
  // The arguments of one object share one list of paths.
  const lists = new Set(all.flatMap(listWritten).map(({ paths }) => paths))
  const printed = PRINTS.exec(command.join(' ').trim())?.slice(1) ?? []
  const [path, other] = new Set([...lists, printed].flat().map(normalize))
  return path === undefined || other !== undefined ? undefined : place + path
}

/** Whether `call` has a withheld value, and writes each one only to a file that it was read from. */
export function writesBack(call: ToolCall, vault: Vault): boolean {
  function listWithheld(json: string): Hidden[] {
    const found: Hidden[] = []
    vault.restore(json, { withWithheld: true, onRestored: (hidden) => found.push(hidden) })
    return found.filter(({ restores }) => !restores)
  }
  const { name, arguments: json } = call.function
  if (listWithheld(json).length === 0 || NO_WRITER.test(name)) return false
  const { all, place } = readCall(call)
  function isSafe(argument: Argument): boolean {
    const { key, text } = argument
    if (COMMAND_KEY.test(key) && !/^\w+$/.test(text)) return false
    const isContent = CONTENT_KEY.test(key) || PATH_KEY.test(key) || PLACE_KEY.test(key)
    if (!isContent && readWhole(vault.restoreInProse(text)).length > 0) return false
    return listWritten(argument).every(({ text: part, paths }) =>
      listWithheld(JSON.stringify(part)).every(
        ({ files }) =>
          paths.length > 0 && paths.every((path) => files?.includes(place + normalize(path))),
      ),
    )
  }
  return all.length > 0 && all.every(isSafe)
}

function readCall({ function: { arguments: json } }: ToolCall) {
  const all = [...listArguments(parseJson(json), '', [])]
  const places = all.filter(({ key }) => PLACE_KEY.test(key)).map(({ text }) => `${text}\n`)
  return { all, place: places.sort().join('') }
}

function normalize(path: string): string {
  return posix.normalize(path.trim().replaceAll('\\', '/'))
}

function* listArguments(value: Json, key: string, paths: readonly string[]): Generator<Argument> {
  if (typeof value === 'string') yield { key, text: value, paths }
  else if (Array.isArray(value)) for (const item of value) yield* listArguments(item, key, paths)
  else if (isRecord(value)) {
    const own = Object.keys(value)
      .flatMap((name) => (PATH_KEY.test(name) ? value[name] : []))
      .filter((path) => path && typeof path === 'string')
    for (const name in value) {
      yield { key: '', text: name, paths: [] }
      yield* listArguments(value[name], name, own.length > 0 ? own : paths)
    }
  }
}

/** Splits an argument into parts, each with all the paths that it could be written to. */
function listWritten({ key, text, paths }: Argument): Omit<Argument, 'key'>[] {
  if (!PATCH_KEY.test(key)) return [{ text, paths }]
  // A line of a unified diff can look like a header, so there every header counts for every line.
  const isSectioned = SECTION.test(text)
  return text.split(SECTION).map((part) => {
    const headers = isSectioned ? [SECTION_HEADER.exec(part)] : [...part.matchAll(DIFF_HEADER)]
    return { text: part, paths: [...paths, ...headers.flatMap((header) => header?.[1] ?? [])] }
  })
}
