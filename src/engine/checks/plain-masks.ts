/**
 * A data rail that blocks has to mask what it finds in a tool's result or an earlier turn. Nothing restores such a
 * mask, so an agent that rewrote a file would put it in the place of the real key.
 */
import { changesReplies } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { CheckScope } from './scope.js'

/** A mask, also as Markdown or a URL has it. A subscript, as in `settings[API_KEY]`, is none. */
const MASK = /(?:%5B|\[(?<!(?:\w\w|[\])]|\?\.)\[))([A-Z_\\]{2,40})(?:\]|%5D)/g

/** The rail whose plain mask the model has written into `text`. */
export function findMaskingRail(scope: CheckScope, text: string): ConfiguredRail | undefined {
  const names = new Set(Array.from(text.matchAll(MASK), ([, name]) => name?.replaceAll('\\', '')))
  return findRail(scope, (name) => names.has(name))
}

/** Whether this request's reply may leave in another form than it came, or not at all. */
export function changesReply(scope: CheckScope): boolean {
  return changesReplies(scope.engine) || findRail(scope, () => true) !== undefined
}

function findRail({ engine, request }: CheckScope, isWanted: (name: string) => boolean) {
  const isMask = (name: string) => isWanted(name) && mayHaveRead(request, `[${name}]`)
  return [...engine.rails.tool_result.dataRails, ...engine.rails.input.dataRails].find(
    ({ rewrites, detection }) =>
      !rewrites && detection?.labels?.some((label) => isMask(label.toUpperCase())),
  )
}

/** Whether the model may have read `mask` in the place of a value. */
function mayHaveRead({ fields = [], hiddenHistory }: CheckScope['request'] = {}, mask: string) {
  const having = fields.filter(({ text }) => text.includes(mask))
  if (having.some(({ original }) => !original.text.includes(mask))) return true
  if (having.some(({ role }) => role === 'user' || role === 'system')) return false
  // An earlier request may have masked it: in turns that the provider holds, or in a result that was saved so.
  return hiddenHistory !== undefined || having.some(({ role }) => role === 'tool')
}
