// Package bounded runs a Jinja template with limits on its steps, recursion, output and time. It is a workaround for
// what github.com/ardanlabs/jinja lacks, and should go once that library has these things. As of v1.14.0, the library:
//
//   - limits only the result of the * operator, and cannot be interrupted;
//   - exports no lexer, syntax tree or hook through which a limit could be added;
//   - lets no built-in filter or test be replaced, although a variable can add a new filter.
//
// So [Compile] rewrites the template's source. instrument.go adds calls that charge a budget (budget.go), and
// builtins.go redirects the two built-ins that must behave differently. The rewritten template renders the same
// text, and its errors have the same line numbers.
//
// The limits stop a template that runs away, through a fault of its own or on an input that it did not expect.
// They are not a sandbox, because nothing can stop the library inside one expression.
package bounded
