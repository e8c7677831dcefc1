/** The standard variables. The SDK ignores a bad one with a word only to `diag`, which is silent. */

import { existsSync, readFileSync } from 'node:fs'
import { sdk } from '#sdk'
import { warnOnce } from '../../util/terminal.js'

export function readWholeNumber(name: string, min: number): number | undefined {
  const text = process.env[name]?.trim()
  if (!text) return undefined
  if (Number.isInteger(Number(text)) && Number(text) >= min && Number(text) < 2 ** 31)
    return Number(text)
  warnOnce(`ignored ${name}: it must be a whole number from ${min}`)
  return undefined
}

/** A signal's own `OTEL_EXPORTER_OTLP_` variable, else the one for all signals. */
export function readOtlpSetting<T = string>(
  signal: string,
  name: string,
  read = (variable: string) => (process.env[variable]?.trim() || undefined) as T | undefined,
): T | undefined {
  return read(`OTEL_EXPORTER_OTLP_${signal}_${name}`) ?? read(`OTEL_EXPORTER_OTLP_${name}`)
}

/** A signal's own headers, over those for all signals. */
export function readOtlpHeaders(signal: string): Record<string, string> {
  const read = (name: string) => sdk.core().parseKeyPairsIntoRecord(process.env[name])
  return { ...read('OTEL_EXPORTER_OTLP_HEADERS'), ...read(`OTEL_EXPORTER_OTLP_${signal}_HEADERS`) }
}

export function readOtlpTls(signal: string): Record<'ca' | 'cert' | 'key', string | undefined> {
  function read(name: string) {
    const path = readOtlpSetting(signal, name)
    return path && existsSync(path) ? readFileSync(path, 'utf8') : undefined
  }
  return { ca: read('CERTIFICATE'), cert: read('CLIENT_CERTIFICATE'), key: read('CLIENT_KEY') }
}

/** The names in a variable such as `OTEL_TRACES_EXPORTER` that are among `known`, or `undefined` if it is not set. */
export function readExporters(signal: string, known: readonly string[]): string[] | undefined {
  const variable = `OTEL_${signal}_EXPORTER`
  const asked = sdk.core().getStringListFromEnv(variable)
  if (!asked?.length) return undefined
  const names = [...new Set(asked.map((name) => name.toLowerCase()))]
  if (names.includes('none')) return []
  for (const name of names.filter((each) => !known.includes(each)))
    warnOnce(`ignored "${name}" in ${variable}: use ${known.join(', ')} or none`)
  return names.filter((name) => known.includes(name))
}

export function withoutSecrets(endpoint: string): string {
  return endpoint.replace(/[^/]*@/, '').replace(/\?.*/s, '')
}
