/** Libraries that take long to load, and that a rail needs at once when it is made. This file is built as CommonJS, which alone can load them that late. */

export const loadPhoneNumbers = (): typeof import('libphonenumber-js/min') =>
  require('libphonenumber-js/min')
export const loadParser = (): typeof import('@eslint-community/regexpp') =>
  require('@eslint-community/regexpp')
export const loadAnalysis = (): typeof import('regexp-ast-analysis') =>
  require('regexp-ast-analysis')
export const loadBacktracking = (): typeof import('scslre') => require('scslre')
export const loadAutomata = (): typeof import('refa') => require('refa')
export function loadShellParser(): Pick<typeof import('unbash'), 'parse' | 'forEachChild'> {
  const { parse, forEachChild } = require('unbash')
  return { parse, forEachChild }
}
export const loadJsonRepair = (): typeof import('jsonrepair') => require('jsonrepair')
