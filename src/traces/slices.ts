/** What round trips can be told apart by. */
import { ATTR, LABEL_PREFIX } from '../telemetry/names.js'
import type { PlainSpan } from './span.js'

/** A key, and the value that it is to have. */
export type Condition = readonly [key: string, value: string]

const ATTRIBUTES = new Map<string, string>([
  ['config', ATTR.config],
  ['user', ATTR.userId],
  ['version', ATTR.railVersion],
  ['model', ATTR.model],
])

export function createSliceReader(key: string): (span: PlainSpan) => unknown {
  const attribute = toAttribute(key)
  return key === 'service' ? ({ service }) => service : ({ attributes }) => attributes[attribute]
}

/** Any key that is not railtrace's own is a label's name. `label.model` is the label, and not the model. */
export function toAttribute(key: string): string {
  return ATTRIBUTES.get(key) ?? LABEL_PREFIX + key.replace(/^(?:guardrails\.)?label\./, '')
}

export function listLabels({ attributes }: PlainSpan): string[] {
  const keys = Object.keys(attributes).filter((key) => key.startsWith(LABEL_PREFIX))
  return keys.map((key) => key.slice(LABEL_PREFIX.length))
}
