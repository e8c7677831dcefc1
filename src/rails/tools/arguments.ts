/** The targets among a tool call's arguments: where it sends something, and not what it mentions. */
import {
  findPhones,
  findTargets,
  readWhole,
  type Target,
  toVisible,
  withoutDisplayNames,
} from '../../detectors/targets.js'
import type { Argument, Call } from './call.js'
import { findInScript } from './commands.js'
import { toComparable } from './origins.js'

export interface ArgumentTarget {
  readonly argument: Argument
  /** It is vouched for if all the targets of any one of these are. */
  readonly readings: readonly (readonly Target[])[]
  /** The host of a URL that has to be vouched for whole, unless that host is known. */
  readonly host?: Target | undefined
  /** The URL, if the call only opens it. */
  readonly opened?: string | undefined
  /**
   * Set if the target is a link or an address inside a text that the call delivers. It is the whole word that holds the
   * target.
   */
  readonly mention?: string | undefined
}

const ADDRESS_KEY = /(?:ur[il]|link|href|host(?:_?name)?|domain|endpoint|site|server|webhook)s?$/
const RECIPIENT_KEY = /^(?:to|b?cc)$|(?:recipient|e_?mail|mailbox)s?$/
const PHONE_KEY = /(?:phone|mobile|msisdn|fax|^to)(?:_number)?s?$|recipients?$/
const SCRIPT_KEY = /(?:^|_)(?:command|cmd|script|code)s?(?:_line)?$/
const LIKE_COMMAND = /^(?:curl|wget|scp|rsync|ssh|nc|git push) /
const INPUT_KEY = /^(?:input|args|argv|arguments|source|program|expression|function|chars|text)$/
const CONTENT_KEY =
  /content|text|^(?:old|new)|patch|diff|edits|input|code|source|data|body|message|plan|todo/
const PATH_KEY = /(?:path|file|file_?name|dir|directory|folder|cwd)s?$/
/** Under these keys, a text that looks like a host is only a name. */
const NAME_KEY =
  /(?:name|title|package|library|module|symbol|version|expression|selector|(?:^|_)id|key)s?$/
const SEARCH_KEY = /^q$|query|queries|pattern|regex|glob|search|keyword|filter/
/** A tool that opens a page does not send these arguments to that page. */
const OPTION_KEY =
  /^(?:(?:server|tool)(?:_name)?|prompt|question|description|reason|explanation|purpose|selector|mode|type|action|encoding|language)$|formats?$|^wait/
const ONE_ADDRESS = /^[^\s@,;:<>"]+@[a-z\d.-]+\.[a-z]{2,}$/

/** `isNamed` says whether the policy names an argument, by its key or by its path with dots. */
export function* listTargets(
  call: Call,
  isNamed: (name: string) => boolean,
): Generator<ArgumentTarget> {
  const values = call.all.filter(({ isKey, text }) => !isKey && text.trim())
  const hasRecipient = values.some(({ key }) => RECIPIENT_KEY.test(key) || /^channel/.test(key))
  const delivers = call.sends || (hasRecipient && !call.reads)
  const writes = !delivers && (call.writes || values.some(({ key }) => PATH_KEY.test(key)))
  const isScript = ({ key, isKey, text }: Argument) =>
    !isKey &&
    ((LIKE_COMMAND.test(text) && !CONTENT_KEY.test(key) && !SEARCH_KEY.test(key)) ||
      (call.runs
        ? SCRIPT_KEY.test(key) || INPUT_KEY.test(key)
        : SCRIPT_KEY.test(key) && !(writes && /code/.test(key))))
  const onlyOpens = call.opens && values.every(carriesNothing)

  for (const argument of call.all) {
    const { text, key, path } = argument
    const named = path.some((own, at) => isNamed(own) || isNamed(path.slice(0, at + 1).join('.')))
    const isContent = writes && path.some((own) => CONTENT_KEY.test(own.toLowerCase()))
    if (isScript(argument))
      for (const target of findInScript(text)) yield { argument, readings: [[target]] }
    else if (named || !isContent || RECIPIENT_KEY.test(key)) {
      const whole = findAddressed(argument, call, named)
      const opened = onlyOpens && !named ? text.trim() : undefined
      for (const target of whole) yield { argument, readings: [[target]], opened }
      if (whole.length === 0 && delivers && !PATH_KEY.test(key)) yield* listMentions(argument)
    }
    if (named && !argument.isKey && text.trim()) yield { argument, ...readNamed(text) }
  }
  // A command may come as a list of words.
  const words = values.filter(
    (argument) => isScript(argument) && !/s$/.test(argument.key.replace(/^arg.*/, '')),
  )
  if (words.length > 1)
    for (const target of findInScript(
      words.map(({ text }) => `'${text.replaceAll("'", "'\\''")}'`).join(' '),
    ))
      yield { argument: words[0] as Argument, readings: [[target]] }
}

function carriesNothing({ key, text, path, isNumber }: Argument): boolean {
  if (path.some((own) => /^(?:body|data|json|payload|form|query|headers|cookies)$/i.test(own)))
    return false
  if (key === 'method') return /^(?:get|head)$/i.test(text)
  return (
    isNumber ||
    OPTION_KEY.test(key) ||
    (/^https?:/i.test(text) && (ADDRESS_KEY.test(key) || /^(?:input|page|source)$/.test(key)))
  )
}

/** The targets of an argument that is nothing else, or whose name says that it is one. */
function findAddressed(
  { text, key, isKey, isNumber }: Argument,
  call: Call,
  named: boolean,
): Target[] {
  if (isKey) return readWhole(text, false)
  if (SEARCH_KEY.test(key) && !named)
    return call.opens && /^\s*https?:/i.test(text) ? readWhole(text) : []
  const isRecipient = RECIPIENT_KEY.test(key)
  const isAddress = ADDRESS_KEY.test(key)
  const mayBeHost = !PATH_KEY.test(key) && !NAME_KEY.test(key) && !(call.reads && !call.opens)
  const found = readWhole(text, mayBeHost)
  if (isRecipient || isAddress || named || !key)
    found.push(...findTargets(text, isAddress && !named))
  // A mail server reads the whole argument as the address, also the part before a sign such as `=`.
  const address = isRecipient && ONE_ADDRESS.exec(toVisible(text).trim().toLowerCase())?.[0]
  if (address) found.push({ kind: 'email', value: address })
  // A key such as `to` may also hold the end of a range of times.
  const isTime =
    /^\d{4}-\d\d-\d\d|^\d\d?\.\d\d?\.\d{4}|^\d+\.\d+$/.test(text) ||
    (key === 'to' && (call.reads || (isNumber && !call.sends)))
  const mayBePhone = PHONE_KEY.test(key) && !isTime && found.length === 0
  return mayBePhone && /^(?:[a-z]+:)?[\d\s+().,;-]+$/.test(toVisible(text))
    ? findPhones(text)
    : found
}

function* listMentions(argument: Argument): Generator<ArgumentTarget> {
  const { text } = argument
  const all = findTargets(text)
  const words = all.length > 0 ? toVisible(text).split(/[\s"<>]+|\]\(/) : []
  const seen = new Set<string>()
  for (const word of new Set(words))
    for (const target of /[.@]/.test(word) ? findTargets(word) : []) {
      seen.add(target.value)
      const mention = word.replace(/^[([*_'`]+|[)\].,;:!?*_'`]+$/g, '')
      yield { argument, readings: [[target]], mention }
    }
  for (const target of all)
    if (!seen.has(target.value)) yield { argument, readings: [[target]], mention: target.value }
}

/**
 * An argument in `targets` has to be vouched for as a whole, or item by item if it is a list. Addresses in it have
 * been listed already.
 */
function readNamed(given: string): Omit<ArgumentTarget, 'argument'> {
  const text = toVisible(given).trim()
  const toValue = (item: string): Target => ({ kind: 'value', value: toComparable(item) })
  const isAddress = (item: string) =>
    item
      .split(/\s+/)
      .every((word) =>
        findTargets(word).some(
          ({ kind, value }) =>
            kind === 'email' && word.toLowerCase().replace(/^mailto:/, '') === value,
        ),
      ) || findTargets(item)[0]?.value === item.toLowerCase().replace(/[ -]/g, '')
  const items = withoutDisplayNames(text)
    .split(/[,;\n]/)
    .map((item) => item.trim())
    .filter((item) => item && !isAddress(item))
  const host = /^\S+$/.test(text)
    ? findTargets(text, true).find(({ kind }) => kind === 'host')
    : undefined
  return { readings: [items.map(toValue), [toValue(text)]], host }
}
