/** A flow is the way from a tool's result into an argument, as in `find_order.email -> send_email.to`. It holds names, and never values. */
import { z } from 'zod'
import { isScrambled } from '../../detectors/stand-ins.js'
import { toMatcher } from './lists.js'

const FORM = /^(?:model|[\w.*-]+(?:\.[a-z_*]+|:text)|[\w.-]*\*) -> (?:[\w.*-]+\.[a-z_*]+|\*)$/i

export const flowSchema = z
  .string()
  .transform((flow) => flow.trim().replace(/\s*->\s*/, ' -> '))
  .refine(
    (flow) => FORM.test(flow),
    'expected a flow such as "find_order.email -> send_email.to" or "read_page:text -> fetch.url"',
  )

/**
 * Names one end of a flow. A key that may be data, such as an address or an ID, becomes `*`. A result that is no JSON
 * has no `key`.
 */
export function toPlace(tool: string, key?: string): string {
  const name = /^[\w.-]{1,64}$/.test(tool) ? tool : 'unknown'
  if (key === undefined) return name
  return `${name}.${/^[A-Za-z_]{1,40}$/.test(key) && !isScrambled(key) ? key : '*'}`
}

/**
 * Makes the test of whether a flow is listed. A `*` matches a `:text` source only if it is the whole source, since
 * `tool.*` is also the recorded name of a whole field.
 */
export function toFlowTest(flows: readonly string[]): (flow: string) => boolean {
  const isFromAny = toMatcher(flows.filter((flow) => flow.startsWith('* ')))
  const isListed = toMatcher(flows, '[^:]*')
  return (flow) => isFromAny(flow) || isListed(flow)
}
