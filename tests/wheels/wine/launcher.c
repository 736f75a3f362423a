/* Runs COMMAND with this program's arguments. It makes clang-cl.exe and link.exe of the Clang and LLD inside zig.exe. */
#include <windows.h>

void mainCRTStartup(void) {
    static wchar_t line[32768];
    static STARTUPINFOW start = {sizeof start};
    const wchar_t *rest = GetCommandLineW();
    for (int quoted = 0; *rest && (quoted || *rest != ' '); rest++) quoted ^= *rest == '"';
    lstrcatW(lstrcpyW(line, L"" COMMAND), rest);
    PROCESS_INFORMATION child;
    DWORD status = 127;
    if (CreateProcessW(0, line, 0, 0, TRUE, 0, 0, 0, &start, &child)) {
        WaitForSingleObject(child.hProcess, INFINITE);
        GetExitCodeProcess(child.hProcess, &status);
    }
    ExitProcess(status);
}
