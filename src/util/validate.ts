import { z } from 'zod'

/** Accepts any function, and leaves it unwrapped. */
export const aFunction = <F>() =>
  z.custom<F>((value) => typeof value === 'function', 'expected a function')

export const MISREAD =
  'has U+FFFD, which stands for a character that could not be read: save the file as UTF-8'

/** A file in another encoding would give words that never match. */
export const aText = z.string().refine((text) => !text.includes('\ufffd'), MISREAD)

export const aName = aText.regex(
  /^[^\p{Cc}]*[^\s\p{Cc}][^\p{Cc}]*$/u,
  'expected a name on one line',
)

/** One of `values`, in any case and spacing: `User` must meet the same rails as `user`. */
export const aKeyword = <const T extends readonly string[]>(values: T) =>
  z.string().trim().toLowerCase().pipe(z.enum(values))

/** With their names in lower case. */
export const headersSchema = z
  .record(
    z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/),
    z
      .string()
      .trim()
      .regex(/^[\t -~]*$/, 'expected printable ASCII'),
  )
  .transform((headers) => Object.fromEntries(new Headers(headers)))

/** The first thing that is wrong, and where: `input[0].name: expected string`. */
export function firstIssue({ issues: [issue] }: z.ZodError): string {
  const path = z.core.toDotPath(issue?.path ?? [])
  return `${path && `${path}: `}${issue?.message.replace(/^Invalid input: /, '')}`
}

/** Parses the argument of a public function, or throws a `TypeError` that names the bad part. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, caller: string): T {
  const parsed = schema.safeParse(value)
  if (parsed.success) return parsed.data
  throw new TypeError(`railtrace: ${caller}: ${firstIssue(parsed.error)}`)
}
