"""The prose of --help."""

DESCRIPTION = """\
Bayesian A/B testing: which variant to ship, by how much it is better, and
whether you can stop. Exit status: 0 for any decision, 2 for bad input, and
3 for a decision that --fail-on lists."""

# By command; "" is the program itself.
EXAMPLES = {
    "": """\
examples:
  bayeslift demo --report demo.html
  bayeslift compare A=21000/100000 B=23000/100000
  bayeslift analyze users.csv --variant variant --metric converted
  bayeslift plan --baseline 5% --lift 3% --daily 20000""",
    "compare": """\
examples:
  bayeslift compare A=21000/100000 B=23000/100000
  bayeslift compare A=900/18000 B=115/2000 --split 90,10 --max-loss 0.25%
  bayeslift compare old=557/18736:40848 new=640/18916:59077 --order-cv 1
  bayeslift compare A=48/1000 B=61/1000 --try-prior lift:10%""",
    "analyze": """\
examples:
  a row for each user, with the history and a report:
    bayeslift analyze users.csv --variant variant --metric converted \\
        --time date --report out.html
  a capped metric, and a guardrail:
    bayeslift analyze users.csv --variant variant --metric revenue --cap 99% \\
        --metric converted --guardrail 2% --higher-is-better
  a row for each day and variant:
    bayeslift analyze daily.csv --variant variant --visitors visitors \\
        --metric conversions --time date""",
    "plan": """\
examples:
  bayeslift plan --baseline 5% --lift 3% --daily 20000
  bayeslift plan --baseline 5% --days 28 --daily 20000 --max-loss 0.25%
  bayeslift plan --data users.csv --metric revenue --time date --lift 20%""",
    "aa": """\
examples:
  bayeslift aa users.csv --variant variant --metric converted --metric revenue""",
    "prior": """\
examples:
  bayeslift prior history.csv --out prior.json
  bayeslift prior --describe rate:5%,4%..6%""",
    "simulate": """\
examples:
  bayeslift simulate --baseline 5% --lift 10% --daily 2000 --order-value 60 \\
      --out users.csv
  bayeslift simulate --baseline 5% --daily 2000 --shape daily --out daily.csv""",
    "demo": """\
examples:
  bayeslift demo --report demo.html""",
    "serve": """\
examples:
  bayeslift serve
  bayeslift serve experiments --port 8050 --no-browser""",
}
