/** The items of a response, which a stream repeats in its events. */
import { keys } from '../../../content/places.js'
import { type Arguments, JSON_ARGUMENTS } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { callAt, onLeaving, othersIn, proseAt, textAt } from '../../pieces.js'
import type { Piece } from '../../protocol.js'
import { Rewrite } from '../../rewrites.js'

/** Beside the output, a response echoes its request, and has the provider's own verdicts. */
const RESPONSE = keys(
  'object output error incomplete_details moderation content_filters billing tools instructions prompt text reasoning tool_choice truncation service_tier conversation context_management user safety_identifier prompt_cache_key prompt_cache_options prompt_cache_retention',
)
const TEXT_PART = keys('text refusal')
const MESSAGE = keys('content summary')
const NAME = keys('name')
const IMAGE = keys('result size quality background action')
/** The provider runs these itself. Any other call waits for the application, as one of an unknown type must. */
const HOSTED =
  /^(?:(?:web_search|file_search|code_interpreter|mcp|clock|multi_agent)_call|program)$/
const ARGUMENT_KEYS = ['arguments', 'action', 'actions', 'operation', 'input', 'code', 'queries']

/** What a rail needs to know of an item that is a tool call. */
export function describeCall(item: Json) {
  const isCall = /_call$|^(?:program|mcp_approval_request)$/.test(item.type)
  if (!isCall || item.type === 'image_generation_call') return undefined
  const [where = JSON_ARGUMENTS, ...more] = ARGUMENT_KEYS.filter(
    (name) => item[name] !== undefined && item[name] !== null,
  ).map((key): Arguments => ({ key, isJson: key === 'arguments' }))
  return {
    where,
    /** A computer call may have both one action and a list of them. */
    more: more.filter(({ key }) => typeof item[key] === 'object'),
    id: item.call_id ?? item.id,
    name: item.name ?? item.type.replace(/_call$/, ''),
    /** OpenAI runs it from its own copy, once a person has approved it. */
    isFixed: item.type === 'mcp_approval_request',
    hasRun:
      HOSTED.test(item.type) ||
      item.execution === 'server' ||
      item.environment?.type === 'container_reference',
  }
}

export function readResponse(response: Json): Piece[] {
  return [
    ...toList(response.output).filter(isRecord).flatMap(readItem),
    ...['instructions', 'prompt'].flatMap((key) => proseAt(response, key)).map(asEcho),
    ...othersIn(response, RESPONSE),
  ]
}

const asEcho = (piece: Piece) => ({ ...piece, type: 'echo', restores: true }) as Piece

export function readItem(item: Json): Piece[] {
  const call = describeCall(item)
  if (call) {
    const { where, more, id, name, hasRun, isFixed } = call
    const all = [where, ...more].filter(({ key }) => !hasRun || item[key])
    return [
      ...all.map((each) => ({ ...callAt(item, each, id, name, hasRun), isFixed })),
      ...othersIn(item, new Set(['name', ...all.map(({ key }) => key)])),
    ]
  }
  if (item.type !== 'message' && item.type !== 'reasoning')
    return othersIn(item, item.type === 'image_generation_call' ? IMAGE : NAME)
  const parts = [...toList(item.summary), ...toList(item.content)].filter(isRecord)
  return [
    ...(Array.isArray(item.content) ? [] : textAt(item, 'content')),
    ...parts.flatMap((part) => readItemPart(part, item.type === 'reasoning')),
    ...othersIn(item, MESSAGE),
  ]
}

/** A part of an item's content, or an event that repeats its text. */
export function readItemPart(part: Json, isReasoning: boolean, known = TEXT_PART): Piece[] {
  const key = 'refusal' in part ? 'refusal' : 'text'
  if (isReasoning) return [...proseAt(part, key, 'reasoning'), ...othersIn(part, known)]
  const text = new Rewrite()
  return [
    ...textAt(part, key, { block: part }).map(text.follow),
    ...othersIn(part, known),
    onLeaving((modified) => {
      if (modified && part.logprobs) part.logprobs = []
      if (modified && part.annotations) part.annotations = text.move(part.annotations)
    }),
  ]
}
