; A reference field is loaded before a poll, and is only stored after it.
method c2 (LNode;LNode;)V snapshot
    mov ebp, [rsi+0x14]
    poll {rdx=Oop rbp=NarrowOop}
    mov [rdx+0x14], ebp
    return

method c2 (LNode;LNode;)V snapshot
    mov ebp, [rsi+0x14]
    poll {rdx=Oop}  ; error: missing-oop rbp
    mov [rdx+0x14], ebp
    return

; An int field is used in the same way.
method c2 (LNode;LNode;)V snapshot
    mov ebp, [rsi+0xc]
    poll {rdx=Oop}
    mov [rdx+0xc], ebp
    return

method c2 (LNode;LNode;)V snapshot
    mov ebp, [rsi+0xc]
    poll {rdx=Oop rbp=NarrowOop}  ; error: not-an-oop rbp
    mov [rdx+0xc], ebp
    return

; Without field layouts, neither map is proved.
method c2 (LNode;LNode;)V
    mov ebp, [rsi+0x14]
    poll {rdx=Oop}  ; unproved: field-layout
    mov [rdx+0x14], ebp
    return

; Two of three maps omit a reference. The one that lists it is not blamed.
method c2 (LNode;)V snapshot
    mov ebp, [rsi+0x14]
    mov [rsp], rsi
    call ()V {rbp=NarrowOop [0]=Oop}
    call ()V {[0]=Oop}  ; error: missing-oop rbp
    call ()V {[0]=Oop}  ; error: missing-oop rbp
    mov r10, [rsp]
    mov [r10+0x14], ebp
    return

; A field's declared type gives the layout of its referent.
method c2 (LNode;)I snapshot
    mov ecx, [rsi+0x10]
    mov ebp, [r12+rcx*8+0xc]
    call ()V {}
    mov eax, ebp
    return

method c2 (LNode;)I snapshot
    mov ecx, [rsi+0x10]
    mov ebp, [r12+rcx*8+0xc]
    call ()V {rbp=NarrowOop}  ; error: not-an-oop rbp
    mov eax, ebp
    return

; One load covers two references.
method c2 (LNode;LNode;)V snapshot
    mov rbp, [rsi+0x10]
    poll {rdx=Oop}  ; error: missing-oop rbp
    mov [rdx+0x10], rbp
    return

; The offset is variable, as with Unsafe.
method c2 (LNode;J)I snapshot
    mov ebp, [rsi+rdx]
    call ()V {}  ; unproved: variable-offset
    mov eax, ebp
    return

; A vector of array elements crosses a call.
method c2 ([I)V snapshot
    movdqu xmm0, [rsi+0x10]
    movdqu [rsp], xmm0
    mov rbp, rsi
    call ()V {rbp=Oop}
    movdqu xmm0, [rsp]
    movdqu [rbp+0x20], xmm0
    return

method c2 ([LNode;)V snapshot
    movdqu xmm0, [rsi+0x10]
    movdqu [rsp], xmm0
    mov rbp, rsi
    call ()V {rbp=Oop}  ; error: missing-oop [0]
    movdqu xmm0, [rsp]
    movdqu [rbp+0x20], xmm0
    return

; The proof knows only the common superclass of two objects. A run has one of them, and its fields.
method c2 (LCounter;LHolder;I)V snapshot
    test ecx, ecx
    cmovne rsi, rdx
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}  ; unproved: class-not-established; run-error: not-an-oop rbp
    return

method c2 (LHolder;LCounter;I)V snapshot
    test ecx, ecx
    cmovne rsi, rdx
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}  ; unproved: class-not-established
    return
