<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="feedbench">
  {% for suite in suites %}
  <testsuite name="{{ suite.name }}" tests="{{ suite.cases|length }}" failures="{{ suite.failures }}" errors="{{ suite.errors }}" skipped="{{ suite.skipped }}" time="{{ suite.seconds|round(3) }}">
    {% for case in suite.cases %}
    <testcase classname="{{ case.class }}" name="{{ case.name }}" time="{{ case.seconds|round(3) }}">
      {% if case.flaw %}
      <{{ case.flaw }} message="{{ case.message }}"/>
      {% endif %}
      <system-out>{{ case.output }}</system-out>
    </testcase>
    {% endfor %}
  </testsuite>
  {% endfor %}
</testsuites>
