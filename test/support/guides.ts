/** Follows a page as its reader would: writes its files, runs its commands, and compares what they print. */
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { freePort } from './listen.ts'
import { ROOT, startProgram } from './process.ts'
import { startProvider } from './provider.ts'
import { startReceiver } from './receiver.ts'

export const GUIDES = readdirSync(join(ROOT, 'docs/guides')).map((name) => `docs/guides/${name}`)

/** The folder has the packages already, and a test has no Docker. */
const SKIPPED = /^(?:npm (?:install|ci)|docker) .*\n/gm

/** Without what differs from run to run: IDs, tokens' numbers, times and the widths of columns. */
const toLines = (text) =>
  text
    .replace(
      /\b[\da-f]{8}-[\da-f-]{27}\b|\b[\da-f]{16}\b|[\d-]{10} [\d:]{8}Z|[\d.]+ ms|(?<=_)\d{6}(?=\])/g,
      '…',
    )
    .split('\n')
    .map((line) => line.trim().replace(/ +/g, ' '))

/** `railtrace` is the command that `npx railtrace` stands for. Returns the spans that reached the backend. */
export async function follow(page, { cwd: parent, env, railtrace }) {
  const cwd = mkdtempSync(join(parent, 'guide-'))
  const [receiver, port] = [await startReceiver(), await freePort()]
  const provider = await startProvider(
    ({ messages, input }) => /line: (.*)/.exec(input ?? messages.at(-1).content)?.[1] ?? 'Hello.',
  )
  const text = readFileSync(join(ROOT, page), 'utf8')
    .replaceAll('http://localhost:4318', receiver.env.OTEL_EXPORTER_OTLP_ENDPOINT)
    .replaceAll('127.0.0.1:8080', `127.0.0.1:${port}`)
  const start = (script) =>
    startProgram('bash', ['-ec', `source env.sh\n${script}`], {
      cwd,
      env: { ...env, OPENAI_BASE_URL: provider.url, OPENAI_API_KEY: 'none' },
    })
  writeFileSync(join(cwd, 'env.sh'), '')

  let printed
  for (const { 1: kind, 2: code, index } of text.matchAll(/^```(\w+)\n(.*?)^```$/gms)) {
    if (kind === 'js') writeFileSync(join(cwd, /^\/\/ ([\w.-]+)/.exec(code)[1]), code)
    if (kind === 'jsonl')
      writeFileSync(
        join(cwd, [...text.slice(0, index).matchAll(/`(\w+\.jsonl)`/g)].at(-1)[1]),
        code,
      )
    if (kind === 'text' && printed !== undefined)
      expect(toLines(printed)).toEqual(expect.arrayContaining(toLines(code.trim())))
    if (kind !== 'sh') continue

    const [script, server] = code.replace(SKIPPED, '').split(/^npx railtrace (serve .*) &\n/m)
    const ended = await start(`${script.replaceAll('npx railtrace', railtrace)}export -p >env.sh`)
      .exited
    printed = ended.stdout + ended.stderr
    expect(ended.code, `${script}\n${printed}`).toBe(0)
    if (!server) continue
    const running = start(`exec ${railtrace} ${server} --port ${port}`)
    onTestFinished(() => running.child.kill() && running.exited)
    ;[printed] = await running.printed(/Listening on \S+/)
  }
  return { spans: receiver.spans, sent: JSON.stringify(provider.requests) }
}
