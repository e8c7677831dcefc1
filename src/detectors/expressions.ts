/** What can be told of a regular expression from its source. */
import type { AST } from '@eslint-community/regexpp'
import { loadAnalysis, loadAutomata, loadBacktracking, loadParser } from '#libraries'

/** A quantifier that may repeat this often backtracks much as one with no bound does. */
const MANY = 10

/** Text that a match of `expression` can depend on is at most this long, or `Infinity`. */
export function findReach(expression: RegExp): number {
  const { parseRegExpLiteral, visitRegExpAST } = loadParser()
  const { getLengthRange } = loadAnalysis()
  const parsed = parseRegExpLiteral(expression)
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

/** The part of `expression` that can match one text in exponentially many ways, if it has one. */
export function findExponential(expression: RegExp): string | undefined {
  const { parsed, loops, reports } = analyseLoops(expression)
  const report = reports.find(({ exponential }) => exponential)
  const at = report && (report.type === 'Trade' ? report.startQuant : report.quant).start
  const holds = ({ start, end }: AST.Node) => at !== undefined && start <= at && at < end
  return (loops.find(holds) ?? loops.find((loop) => hasRivals(loop, parsed)))?.raw
}

/** Whether a search takes at most the square of a text's length: no group repeats, and no two loops can trade characters. */
export function isQuadratic(expression: RegExp): boolean {
  if (/\)[*+{]|\(\?<?[=!]|\\[1-9k]/.test(expression.source)) return false
  return analyseLoops(expression).reports.length === 0
}

function analyseLoops(expression: RegExp) {
  const { parseRegExpLiteral, visitRegExpAST } = loadParser()
  const parsed = parseRegExpLiteral(expression)
  const loops: AST.Quantifier[] = []
  visitRegExpAST(parsed, {
    onQuantifierEnter(quantifier) {
      const { min, max, element } = quantifier
      const isOuterGroup =
        'alternatives' in element && !loops.some(({ end }) => end > quantifier.start)
      if (max < MANY || (min === max && !isOuterGroup)) return
      quantifier.max = Number.POSITIVE_INFINITY
      loops.push(quantifier)
    },
  })
  const { reports } = loadBacktracking().analyse(parsed, { reportTypes: { Move: false } })
  return { parsed, loops, reports }
}

/** Whether two alternatives in a loop can begin the same run of it, as in `(\w|\d)+`. `scslre` does not look for that. */
function hasRivals(loop: AST.Quantifier, literal: AST.RegExpLiteral): boolean {
  if (!('alternatives' in loop.element) || loop.element.alternatives.length < 2) return false
  const { JS, NFA, isDisjointWith } = loadAutomata()
  const parser = JS.Parser.fromAst(literal)
  const toAutomaton = (node: AST.Alternative | AST.Quantifier) => {
    const { expression, maxCharacter } = parser.parseElement(node, {
      assertions: 'disable',
      backreferences: 'disable',
    })
    return NFA.fromRegex(expression, { maxCharacter })
  }
  try {
    const rest = toAutomaton({ ...loop, min: 0 })
    const runs = loop.element.alternatives.map(toAutomaton)
    for (const run of runs) {
      run.withoutEmptyWord()
      run.append(rest)
    }
    return runs.some((run, at) => runs.slice(0, at).some((other) => !isDisjointWith(run, other)))
  } catch {
    // It is too large to tell. The time limit of a search still holds.
    return false
  }
}
