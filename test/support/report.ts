import { join } from 'node:path'
import { JsonTraceSerializer } from '@opentelemetry/otlp-transformer'
import { vi } from 'vitest'
import { report } from '../../src/cli/report.ts'
import { writeFiles } from './process.ts'

/** What `railtrace report --json` prints for these spans of the SDK. It runs in this process. */
export async function reportOn(spans, ...flags) {
  const lines = spans.map((span) => Buffer.from(JsonTraceSerializer.serializeRequest([span])))
  const file = join(writeFiles({ 'traces.jsonl': lines.join('\n') }), 'traces.jsonl')
  const log = vi.spyOn(console, 'log').mockImplementation(() => {})
  try {
    await report(['--json', '--from', file, ...flags])
    return JSON.parse(log.mock.lastCall[1])
  } finally {
    log.mockRestore()
  }
}
