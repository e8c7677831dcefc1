/** What the counts are split by: the server's configuration, and the labels that `RAILTRACE_METRIC_LABELS` names. */
import type { Attributes } from '@opentelemetry/api'
import type { Scope } from '../context/scope.js'
import { warnOnce } from '../util/terminal.js'
import { ATTR, LABEL_PREFIX } from './names.js'
import { listFromEnv } from './settings.js'

/** With eight rails, more would pass the SDK's default limit on the series of one metric. */
const MAX_COMBINATIONS = 50

export type Sliced = Partial<Pick<Scope, 'config' | 'labels'>>

export interface Slice {
  readonly key: string | undefined
  readonly attributes?: Attributes | undefined
  readonly hasLabels?: boolean
}

export function createSlicer(): (scope: Sliced) => Slice {
  const names = listFromEnv('RAILTRACE_METRIC_LABELS').filter(Boolean)
  const seen = new Set<string>()
  return ({ config, labels }) => {
    const own = config === undefined ? undefined : { [ATTR.config]: config }
    const given = labels ? names.filter((name) => Object.hasOwn(labels, name)) : []
    if (given.length === 0) return { key: config, attributes: own }
    let entries = given.map((name) => [LABEL_PREFIX + name, labels?.[name]])
    const combination = JSON.stringify(entries)
    if (seen.size < MAX_COMBINATIONS) seen.add(combination)
    if (!seen.has(combination)) {
      warnOnce(
        `RAILTRACE_METRIC_LABELS: past ${MAX_COMBINATIONS} combinations of values, the rest count as _OTHER`,
      )
      entries = entries.map(([name]) => [name, '_OTHER'])
    }
    const attributes = { ...own, ...Object.fromEntries(entries) }
    return { key: JSON.stringify(attributes), attributes, hasLabels: true }
  }
}
