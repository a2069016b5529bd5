// The rules for the transcript page's script: make lint-page
const { configs } = require("@eslint/js");
const globals = require("globals");

const MARKUP_SETTERS = /^(innerHTML|outerHTML)$/;

module.exports = [
  configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-syntax": [
        "error",
        {
          selector: `AssignmentExpression[left.property.name=${MARKUP_SETTERS}]`,
          message: "A transcript's text stays text. Build elements with make().",
        },
        {
          selector: "ExportDefaultDeclaration, ImportNamespaceSpecifier",
          message: "The modules are joined into one, so each name must be its own.",
        },
      ],
    },
  },
];
