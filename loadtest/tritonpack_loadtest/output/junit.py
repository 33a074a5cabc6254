"""The checks as JUnit XML, which CI systems display."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tritonpack_loadtest.report import Report


def junit(report: Report) -> bytes:
    totals = {
        "tests": str(len(report.checks)),
        "failures": str(sum(not check.passed for check in report.checks)),
        "errors": "0",
        "time": f"{report.seconds:.3f}",
    }
    root = Element("testsuites", totals)
    started = f"{report.started:%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", totals, name=f"loadtest {report.model}", timestamp=started)
    for check in report.checks:
        case = SubElement(suite, "testcase", classname=f"loadtest.{report.model}", name=check.name)
        if not check.passed:
            SubElement(case, "failure", message=check.detail)
        SubElement(case, "system-out").text = check.detail
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True)
