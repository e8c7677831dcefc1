/** What can be told of a regular expression from its source. The libraries take long to load, so that waits for the first one. */

/** Text that a match of `expression` can depend on is at most this long, or `Infinity`. */
export function findReach({ source, flags }: RegExp): number {
  const {
    parseRegExpLiteral,
    visitRegExpAST,
  }: typeof import('@eslint-community/regexpp') = require('@eslint-community/regexpp')
  const { getLengthRange }: typeof import('regexp-ast-analysis') = require('regexp-ast-analysis')
  const parsed = parseRegExpLiteral(`/${source}/${flags}`)
  let reach = getLengthRange(parsed.pattern.alternatives, parsed.flags).max
  visitRegExpAST(parsed, {
    onAssertionEnter(assertion) {
      if ('alternatives' in assertion)
        reach += getLengthRange(assertion.alternatives, parsed.flags).max
      // Only the whole text has a start and an end.
      else
        reach += assertion.kind === 'word' || parsed.flags.multiline ? 1 : Number.POSITIVE_INFINITY
    },
  })
  return reach
}
