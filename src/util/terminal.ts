import { shared } from './shared.js'

/** Control characters, line separators, and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu

/** Someone else's text, made unable to move the cursor, start a line or change a colour. */
export function printable(text: unknown): string {
  return String(text).replace(
    UNPRINTABLE,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

const guards = { stdout: { writes: 0, isClosed: false }, stderr: { writes: 0, isClosed: false } }
const onClosed = {
  stdout: () => void (guards.stdout.isClosed = true),
  stderr: () => void (guards.stderr.isClosed = true),
}

/** Prints a line in the application's process. A reader such as `head` may have left, and Node would end the process for that. */
export function printBeside(name: 'stdout' | 'stderr', line: string): void {
  const [stream, guard] = [process[name], guards[name]]
  if (guard.isClosed) return
  if (guard.writes++ === 0) stream.on('error', onClosed[name])
  console[name === 'stdout' ? 'log' : 'error'](line)
  const release = () => --guard.writes === 0 && stream.off('error', onClosed[name])
  // The error of a write comes after its callback.
  stream.write('', () => setImmediate(release).unref())
}

/** One line on stderr, for what an operator must see although `diag` is silent by default. */
export function warn(message: string): void {
  printBeside('stderr', `railtrace: ${printable(message.replace(/^railtrace: /, ''))}`)
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  // A refused connection to `localhost` is an AggregateError with a code and no message.
  return error.message || (error as NodeJS.ErrnoException).code || error.name
}

const said = shared('warnings', () => new Set<string>())

export function warnOnce(message: string): void {
  if (said().has(message)) return
  said().add(message)
  warn(message)
}

/** One line on stderr with `OTEL_LOG_LEVEL=info`, whether or not an SDK has set up `diag`. */
export function info(message: string): void {
  if (/^\s*(?:info|debug|verbose|all)\s*$/i.test(process.env.OTEL_LOG_LEVEL ?? '')) warn(message)
}

/** Prints `value` as JSON that is also safe in a terminal. */
export function printJson(value: unknown): void {
  console.log('%s', JSON.stringify(value, undefined, 2).split('\n').map(printable).join('\n'))
}

export function hasColour(stream: NodeJS.WriteStream): boolean {
  return Boolean(stream.isTTY) && !process.env.NO_COLOR && stream.hasColors()
}
